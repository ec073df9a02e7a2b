"""A PyTorch network with its inputs, and its export by either of PyTorch's exporters."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch


@dataclass
class Program:
    network: Any
    # Runs the network on the inputs, in order, and gives one tensor for each output name.
    call: Callable[..., Any]
    inputs: dict[str, Any]
    outputs: list[str]
    # For each input with dynamic axes, their names by position.
    dynamic: dict[str, dict[int, str]] = field(default_factory=dict)
    opset: int = 18


class Exportable(torch.nn.Module):  # type: ignore[misc]  # PyTorch is not installed for linting.
    def __init__(self, program: Program) -> None:
        super().__init__()
        self.model = program.network
        self.call: Callable[..., Any] = lambda *inputs: program.call(*inputs)

    def forward(self, *inputs: Any) -> Any:
        return self.call(*inputs)


def export(program: Program, path: Path, dynamo: bool) -> None:
    shapes: dict[str, Any] = {}
    if program.dynamic and dynamo:
        shapes["dynamic_shapes"] = (tuple(program.dynamic.get(name) for name in program.inputs),)
    elif program.dynamic:
        shapes["dynamic_axes"] = program.dynamic
    torch.onnx.export(
        Exportable(program).eval(),
        tuple(program.inputs.values()),
        str(path),
        input_names=list(program.inputs),
        output_names=program.outputs,
        dynamo=dynamo,
        opset_version=program.opset,
        external_data=False,
        verbose=False,
        **shapes,
    )


def enliven(network: Any, *sample: Any) -> Any:
    """Gives a network new random weights, with which every layer affects the result.

    The usual initial ones have zero biases, and layers that give all zeros. Batch normalisation
    gets the statistics of `sample`.
    """
    with torch.no_grad():
        for weight in network.parameters():
            if weight.dim() > 1:
                weight.normal_(0, weight[0].numel() ** -0.5)
            else:
                weight.add_(torch.randn_like(weight), alpha=0.1)
        network.eval()
        for layer in network.modules():
            if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm) and sample:
                layer.train()
                layer.momentum = None
        if sample:
            network(*sample)
    return network.eval()


def tokens(*shape: int) -> Any:
    return torch.randint(3, 100, shape)
