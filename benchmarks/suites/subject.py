"""A model whose modules are checked against ONNX Runtime before they are timed."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks import reference, tools


class Subject:
    """It has seeded inputs, and the results that they should give. Modules go in `folder`."""

    def __init__(self, model: Path, folder: Path, extents: Mapping[str, int] = {}) -> None:
        self.model = model
        self.folder = folder
        self.inputs = reference.make_inputs(model, extents)
        self._expected = reference.expected_outputs(model, self.inputs)

    def compile(self, name: str, devices: Sequence[str] = (), *flags: str) -> Path:
        module = self.folder / f"{name}.plait"
        tools.compile_model(self.model, module, [*(f"--device={it}" for it in devices), *flags])
        self.check(module)
        return module

    def check(self, module: Path, launcher: Sequence[str] = ()) -> None:
        """Ends the suite unless the module's results match."""
        command = [*launcher, str(tools.tool_path("plait-run-module")), f"--module={module}"]
        error = reference.worst_error(tools.run_on(command, self.inputs)[0], self._expected)
        if error > reference.TOLERANCE:
            sys.exit(f"{' '.join(command)}: {self.model} differs by {error:.1e}")
