"""Ways to run an ONNX model, so that any two can be compared."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from benchmarks import reference, tools
from benchmarks.reference import Array

Inputs = Mapping[str, Array]

# Gives the model's outputs, and then the values that the last argument names. Raises CommandError.
Runner = Callable[[Path, Inputs, Sequence[str]], list[Array]]


def keep_flags(kept: Sequence[str]) -> list[str]:
    return [f"--keep={name}" for name in kept]


def onnx_runtime(model: Path, inputs: Inputs, kept: Sequence[str]) -> list[Array]:
    try:
        return reference.expected_outputs(model, inputs, kept)
    except Exception as error:  # Its exceptions have no narrower base.
        raise tools.CommandError(f"ONNX Runtime: {error}") from None


def interpreter(model: Path, inputs: Inputs, kept: Sequence[str]) -> list[Array]:
    return tools.run_on([tools.tool_path("plait-interpret"), model, *keep_flags(kept)], inputs)[0]


class Compiled:
    """With some flags of plait-compile. A module without kept values serves many runs."""

    def __init__(self, flags: Sequence[str], model: Path, folder: Path) -> None:
        self.flags, self.model = list(flags), model
        self.module = Path(tempfile.mkdtemp(dir=folder)) / "model.plait"
        tools.compile_model(model, self.module, flags)

    def __call__(self, model: Path, inputs: Inputs, kept: Sequence[str]) -> list[Array]:
        if model == self.model and not kept:
            return tools.run_module(self.module, inputs)[0]
        module = self.module.with_name("variant.plait")
        flags = self.flags if model == self.model else self.device_flags()
        tools.compile_model(model, module, [*flags, *keep_flags(kept)])
        return tools.run_module(module, inputs)[0]

    def device_flags(self) -> list[str]:
        """Those that also fit an excerpt of the model, which has other dimensions and nodes."""
        words = iter(self.flags)
        flags = [
            f"{word}={next(words)}" if word in ("--device", "--placement") else word
            for word in words
        ]
        return [flag for flag in flags if flag.startswith(("--device=", "--placement=random:"))]
