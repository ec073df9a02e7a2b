"""Plait's command-line tools, from Python. The benchmarks and the tests share this."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.models import ROOT

Word = str | Path

KINDS = ("cpu", "vulkan", "cuda")


class CommandError(Exception):
    """A program failed. The message is what it said."""


def build_folder() -> Path:
    return Path(os.environ.get("PLAIT_BUILD_DIR") or ROOT / "build")


def tool_path(name: str) -> Path:
    return build_folder() / "bin" / name


def use_emulated_cuda() -> None:
    """For the tools that are started from now on, unless PLAIT_REAL_CUDA is set."""
    if not os.environ.get("PLAIT_REAL_CUDA"):
        folders = [str(build_folder() / "emulated-cuda"), os.environ.get("LD_LIBRARY_PATH")]
        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))


def run_command(command: Sequence[Word]) -> str:
    """Gives its standard output."""
    try:
        result = subprocess.run(command, capture_output=True, errors="replace", check=False)
    except OSError as error:
        raise CommandError(f"{command[0]}: {error.strerror}") from None
    if result.returncode != 0:
        name = Path(command[0]).name
        raise CommandError(result.stderr.strip() or f"{name} ended with {result.returncode}")
    return result.stdout


def save_arrays(path: Path, arrays: Sequence[NDArray[Any]]) -> None:
    """One after another in a .npy file, as `--input=*FILE` reads them."""
    with path.open("wb") as file:
        for array in arrays:
            np.save(file, array)


def load_arrays(path: Path) -> list[NDArray[Any]]:
    arrays = []
    with path.open("rb") as file:
        while file.peek(1):
            arrays.append(np.load(file))
    return arrays


def compile_model(model: Path, module: Path, flags: Sequence[str] = ()) -> None:
    run_command([tool_path("plait-compile"), model, "-o", module, *flags])


def run_module(
    module: Path, inputs: Mapping[str, NDArray[Any]], flags: Sequence[str] = ()
) -> tuple[list[NDArray[Any]], str]:
    """Gives the results, and what plait-run-module printed."""
    with tempfile.TemporaryDirectory() as folder:
        command: list[Word] = [tool_path("plait-run-module"), f"--module={module}", *flags]
        for index, (name, array) in enumerate(inputs.items()):
            np.save(f"{folder}/{index}.npy", array)
            command.append(f"--input={name}=@{folder}/{index}.npy")
        printed = run_command([*command, f"--output=*{folder}/results.npy"])
        return load_arrays(Path(folder) / "results.npy"), printed
