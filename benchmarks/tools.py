"""Plait's command-line tools, from Python. The benchmarks and the tests share this."""

import os
import re
import shutil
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


def build_setting(name: str) -> str:
    """A variable of CMake's cache."""
    cache = (build_folder() / "CMakeCache.txt").read_text()
    return "".join(re.findall(rf"^{name}:\w+=(.*)", cache, re.MULTILINE))


def tool_path(name: str) -> Path:
    return build_folder() / "bin" / name


def use_emulated_cuda() -> None:
    """For the tools that are started from now on, unless PLAIT_REAL_CUDA is set."""
    if not os.environ.get("PLAIT_REAL_CUDA"):
        folders = [str(build_folder() / "emulated-cuda"), os.environ.get("LD_LIBRARY_PATH")]
        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        os.environ["PLAIT_NCCL_LIBRARY"] = f"{folders[0]}/libemulated_nccl.so"


def mpirun() -> list[str]:
    """Open MPI's launcher, up to `-n`. Raises CommandError, with the reason, if it is of no use."""
    plugin = os.environ.get("PLAIT_MPI_PLUGIN") or build_folder() / "lib" / "libplait-mpi.so"
    if not Path(plugin).exists():
        raise CommandError("the MPI plug-in was not built, as MPI is not installed")
    if not shutil.which("mpirun") or "Open MPI" not in run_command(["mpirun", "--version"]):
        raise CommandError("Open MPI's mpirun is not installed")
    return ["mpirun", "--allow-run-as-root", "--oversubscribe"]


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


def input_flags(inputs: Mapping[str, NDArray[Any]], folder: str) -> list[str]:
    """Saves the inputs in `folder`, and gives the flags that read them."""
    for index, array in enumerate(inputs.values()):
        np.save(f"{folder}/{index}.npy", array)
    return [f"--input={name}=@{folder}/{index}.npy" for index, name in enumerate(inputs)]


def run_on(
    command: Sequence[Word], inputs: Mapping[str, NDArray[Any]]
) -> tuple[list[NDArray[Any]], str]:
    """For a tool that takes --input and --output. Gives the results, and what it printed."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results.npy"
        printed = run_command([*command, *input_flags(inputs, folder), f"--output=*{results}"])
        return load_arrays(results), printed


def run_module(
    module: Path, inputs: Mapping[str, NDArray[Any]], flags: Sequence[str] = ()
) -> tuple[list[NDArray[Any]], str]:
    return run_on([tool_path("plait-run-module"), f"--module={module}", *flags], inputs)
