"""plait.compile, which runs plait-compile in a child process."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from plait._errors import CompileError
from plait._flags import flags_of
from plait._module import Module, load

COMPILER = Path(__file__).parent / "bin" / "plait-compile"


def compile(model: str | os.PathLike[str], /, **options: Any) -> Module:
    """Compiles a file, or MLIR or .pir text. Each option is a flag of plait-compile."""
    with tempfile.TemporaryDirectory(prefix="plait-") as folder:
        if isinstance(model, str) and ("\n" in model or "{" in model):
            path = Path(folder, "program")
            path.write_text(model)
        else:
            path = Path(model).absolute()
            path.stat()
        output = Path(folder, "module.plait")
        command = [str(COMPILER), str(path), f"--output={output}", *flags_of(options)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode != 0:
            message = done.stderr.strip().removeprefix("plait-compile: ")
            raise CompileError(message.replace(f"{folder}/", ""))
        return load(output)
