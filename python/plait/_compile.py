"""plait.compile and plait.plan. The compiler is a child process, so Python never loads LLVM."""

import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from plait import _torch
from plait._cache import Cache
from plait._errors import CompileError, InternalError
from plait._fingerprint import COMPILER, fingerprint
from plait._flags import flags_of
from plait._module import Module, load_as

_log = logging.getLogger("plait")
_MAKING_NO_MODULE = ("--help", "--stop-after", "--version")


def compile(
    model: Any,
    example_inputs: Any = None,
    *,
    dynamic: _torch.DynamicAxes | None = None,
    output: str | os.PathLike[str] | None = None,
    cache: bool | str | os.PathLike[str] = True,
    **options: Any,
) -> Module:
    """Compiles a model, or finds it in the cache.

    model: the path or the bytes of an ONNX, MLIR or .pir file; an onnx.ModelProto; MLIR or .pir
        text; or a torch.nn.Module.
    example_inputs: for a PyTorch module, a tensor, a tuple of arguments or a dict of them.
    dynamic: for a PyTorch module, the axes that may vary, such as {"x": {0: "batch"}}.
    output: a file to write the module to, instead of the cache.
    cache: False for none, or a folder.
    options: flags of plait-compile, such as device=["cpu", "vulkan"], placement="pipeline",
        dim={"batch": (1, 8)} or state=True. A list or a dict repeats its flag.
    """
    flags = flags_of(options)
    for flag in flags:
        if (name := flag.partition("=")[0]) in _MAKING_NO_MODULE:
            raise CompileError(f"{name} makes no module; run plait-compile for that")
    with tempfile.TemporaryDirectory(prefix="plait-") as folder:
        compilation = _Compilation(_as_file(model, example_inputs, dynamic, folder), flags, folder)
        if output is None and (store := Cache.open(cache)) is not None:
            return compilation.run_through(store)
        return compilation.run(Path(output or Path(folder, "module.plait")))


def plan(
    model: Any,
    example_inputs: Any = None,
    *,
    dynamic: _torch.DynamicAxes | None = None,
    **options: Any,
) -> str:
    """Plans a model without compiling it, and gives a summary of the predicted time and memory.

    Large weights are not read, and an ONNX model's external data may be absent. The arguments are
    those of compile but for `output` and `cache`, such as profile="cluster.json" and
    write_plan="plan.json".
    """
    flags = flags_of(options)
    with tempfile.TemporaryDirectory(prefix="plait-") as folder:
        compilation = _Compilation(_as_file(model, example_inputs, dynamic, folder), flags, folder)
        return compilation.run_compiler("--plan-only")


def _is_text(model: str) -> bool:
    return ("\n" in model or "{" in model) and not os.path.isfile(model)  # noqa: PTH113


def _as_file(model: Any, examples: Any, dynamic: _torch.DynamicAxes | None, folder: str) -> Path:
    path = Path(folder, "model")
    if _torch.is_torch_module(model):
        _torch.export(model, examples, dynamic, path.with_suffix(".onnx"))
        return path.with_suffix(".onnx")
    if examples is not None or dynamic is not None:
        raise TypeError("example_inputs and dynamic are only for a torch.nn.Module")
    if isinstance(model, str) and _is_text(model):
        path.write_bytes(model.encode())
    elif isinstance(model, str | os.PathLike):
        path = Path(model)
        path.stat()
    elif isinstance(model, bytes | bytearray | memoryview):
        path.write_bytes(model)
    elif hasattr(model, "SerializeToString"):
        path.write_bytes(model.SerializeToString())
    else:
        raise TypeError(
            "expected a path, text, bytes, an onnx.ModelProto or a torch.nn.Module, "
            f"got {type(model).__name__}"
        )
    return path


class _Compilation:
    def __init__(self, model: Path, flags: Sequence[str], temporary_folder: str) -> None:
        self._model = model
        self._flags = flags
        self._temporary_folder = temporary_folder
        self._name = "the module" if model.parent == Path(temporary_folder) else str(model)

    def run_compiler(self, goal: str) -> str:
        """Gives its standard output."""
        model = f"./{self._model}" if str(self._model).startswith("-") else str(self._model)
        # On any exception, KeyboardInterrupt included, this kills the child and waits for it.
        with subprocess.Popen(
            [COMPILER, model, goal, *self._flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
        ) as child:
            try:
                printed, said = child.communicate()
            except BaseException:
                child.kill()
                child.wait()
                raise
        said = said.replace(f"{self._temporary_folder}/", "").strip()
        if child.returncode < 0:
            cause = signal.strsignal(-child.returncode)
            raise InternalError(f"the compiler ended with a signal: {cause}\n{said}".strip())
        if child.returncode != 0:
            raise CompileError(said.removeprefix("plait-compile: "))
        if "--time-passes" in self._flags:
            print(said, file=sys.stderr)
        elif said:
            _log.info("%s", said)
        return printed

    def run(self, output: Path) -> Module:
        self.run_compiler(f"--output={output}")
        return load_as(self._name, output)

    def run_through(self, cache: Cache) -> Module:
        key = fingerprint(cache, self._model, self._flags)
        if key is None:
            return self.run(Path(self._temporary_folder, "module.plait"))
        if (module := cache.find(key, self._name)) is not None:
            return module
        with cache.turn_to_compile(key):
            if (module := cache.find(key, self._name)) is not None:
                return module
            with cache.scratch() as scratch:
                output = Path(scratch, "module.plait")
                module = self.run(output)
                # Unless a file changed while it was being read.
                if fingerprint(cache, self._model, self._flags) == key:
                    cache.store(key, output)
            return module
