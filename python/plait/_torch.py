"""PyTorch modules, by way of PyTorch's own ONNX exporter."""

import inspect
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from plait._errors import CompileError

# For each argument, the names of its dynamic axes: {0: "batch"}, or ["batch", None].
DynamicAxes = Mapping[str, Mapping[int, str] | Sequence[str | None]]


def is_torch_module(model: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


def _arguments(module: Any, examples: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    import numpy as np
    import torch

    def tensor(value: Any) -> Any:
        return torch.tensor(value) if isinstance(value, np.ndarray) else value

    if isinstance(examples, Mapping):
        # The compiled function takes them in the order that `forward` does.
        order = [name for name in inspect.signature(module.forward).parameters if name in examples]
        return (), {name: tensor(examples[name]) for name in [*order, *examples]}
    return (*map(tensor, examples if isinstance(examples, tuple | list) else [examples]),), {}


def _dynamic_shapes(
    module: Any, positional_count: int, named: Mapping[str, Any], dynamic: DynamicAxes
) -> dict[str, Any]:
    """In the exporter's form, which lists every argument."""
    names = [*[*inspect.signature(module.forward).parameters][:positional_count], *named]
    for name in dynamic:
        if name not in names:
            raise CompileError(f"dynamic names {name!r}, but the inputs are: {', '.join(names)}")
    shapes: dict[str, Any] = dict.fromkeys(names)
    for name, axes in dynamic.items():
        pairs = axes.items() if isinstance(axes, Mapping) else enumerate(axes)
        shapes[name] = {axis: symbol for axis, symbol in pairs if symbol is not None}
    return shapes


def export(module: Any, examples: Any, dynamic: DynamicAxes | None, path: Path) -> None:
    """Writes what `module` does in evaluation mode, with its weights beside `path`."""
    import torch

    if examples is None:
        raise TypeError("a PyTorch module needs example inputs: plait.compile(module, (x,))")
    positional, named = _arguments(module, examples)
    shapes = _dynamic_shapes(module, len(positional), named, dynamic) if dynamic else None
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        program = torch.onnx.export(
            module, positional, kwargs=named, dynamic_shapes=shapes, dynamo=True, verbose=False
        )
    except torch.onnx.errors.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise CompileError(f"PyTorch cannot export {type(module).__name__}: {cause}") from error
    finally:
        for part, training in modes:
            part.training = training
    program.save(path, external_data=True)
