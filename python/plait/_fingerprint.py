"""All that decides what the compiler makes, as a key for the cache."""

import functools
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

from plait import _onnx_file
from plait._cache import Cache, digest_of
from plait._module import devices

PACKAGE = Path(__file__).parent
COMPILER = PACKAGE / "bin" / "plait-compile"

# The compiler must really run for these: they write files, print, or hide other flags.
_WITH_EFFECTS = (
    "--draw-plan",
    "--dump",
    "--export-parameters",
    "--flagfile",
    "--time-passes",
    "--tune=",  # With no file, what tuning finds is kept only in the module.
    "--write-plan",
)
_FILE_CONSTANT = re.compile(rb'\]\s*file(?:\s|#[^\n]*\n)*"((?:[^"\\]|\\.)*)"')
_PROCESSOR_FACTS = ("vendor_id", "model", "flags", "cache size", "Features", "CPU part")


@functools.cache
def _processor() -> tuple[str, ...]:
    try:
        with Path("/proc/cpuinfo").open() as lines:
            return (*sorted({line for line in lines if line.startswith(_PROCESSOR_FACTS)}),)
    except OSError:
        return platform.machine(), platform.node()


def _machine(flags: Sequence[str]) -> object:
    """Code is made for its processor, and placed by its cores and by which GPUs are software."""
    gpus = any(flag.startswith("--device") and "vulkan" in flag for flag in flags)
    software = [device.software for device in devices() if device.kind == "vulkan"] if gpus else []
    return _processor(), len(os.sched_getaffinity(0)), software


def _weight_files(model: Path) -> list[Path]:
    with _onnx_file.open_model(model) as message:
        if _onnx_file.is_model(message):
            names = _onnx_file.external_files(message)
        else:
            names = set(_FILE_CONSTANT.findall(message.data))
    return [model.parent / os.fsdecode(name) for name in sorted(names)]


def _named_files(flags: Sequence[str]) -> list[Path]:
    """Any flag may name a file, such as a plan or a profile: as FILE, NAME=FILE or @FILE."""
    tails = [flag[mark.end() :] for flag in flags for mark in re.finditer("[=@]", flag)]
    return [Path(tail) for tail in tails if os.path.isfile(tail)]  # noqa: PTH113 (it never raises)


def fingerprint(cache: Cache, model: Path, flags: Sequence[str]) -> str | None:
    """None if this compilation is not to be cached, or if a file cannot be read."""
    if not model.is_file() or any(flag.startswith(_WITH_EFFECTS) for flag in flags):
        return None
    try:
        compiler = [COMPILER, *sorted(PACKAGE.glob("lib/libplait-*.so"))]
        files = [*compiler, model, *_weight_files(model), *_named_files(flags)]
        if not all(file.is_file() for file in files):
            return None
        return digest_of(([*map(cache.digest_of_file, files)], flags, _machine(flags)))
    except (OSError, ValueError):
        return None
