"""The bundle's programs, and the shared libraries that a bare machine lacks."""

import re
import shutil
from pathlib import Path

from benchmarks import tools

PROGRAMS = (
    "bin/plait-run-module",
    "bin/plait-benchmark-module",
    "test-bin/plait-replay",
    "test-bin/plait-time-kernel",
    "test-bin/bundled_conformance_test",
    "test-bin/bundled_vulkan_driver_test",
)
CUDA_TESTS = ("test-bin/bundled_cuda_driver_test", "test-bin/bundled_exchange_test")
TEST_KERNELS = ("test-bin/libhal_test_kernels.so", "tests/runtime/libruntime_test_kernels.so")
EMULATOR = "emulated-cuda/libcuda.so.1"

# The machine's own must be used, since its graphics drivers may need newer ones than ours.
SYSTEM_LIBRARY = re.compile(r"(libc|libm|libdl|librt|libpthread|libstdc\+\+|libgcc_s)\.so")

# Used only where the machine has none. Containers often get NVIDIA's Vulkan driver without the
# loader, and without the two libraries that it needs when there is no display.
SPARE_LIBRARIES = ("libvulkan.so.1", "libEGL.so.1", "libGLdispatch.so.0")


def libraries_in(listing: str) -> dict[str, Path]:
    """By name, from what ldd or ldconfig prints."""
    pairs = re.findall(r"^\s*(\S+)(?: \(.*64.*\))? => (/.*?)(?: \(0x\w+\))?$", listing, re.M)
    return {name: Path(path) for name, path in pairs}


def copy_licence(library: Path, root: Path) -> None:
    """If it is from a Debian package."""
    try:
        package = tools.run_command(["dpkg-query", "-S", f"*/{library.resolve().name}"])
    except tools.CommandError:
        return
    package = package.partition(":")[0]
    if (notice := Path("/usr/share/doc") / package / "copyright").exists():
        (root / "licences").mkdir(exist_ok=True)
        shutil.copyfile(notice, root / "licences" / package)


def pack_binaries(root: Path, with_emulator: bool) -> None:
    build = tools.tool_path("").parent
    programs = [*PROGRAMS, *(test for test in CUDA_TESTS if (build / test).exists())]
    files = {f"bin/{Path(p).name.removeprefix('bundled_')}": build / p for p in programs}
    files |= {f"lib/{Path(kernels).name}": build / kernels for kernels in TEST_KERNELS}
    if with_emulator:
        files[EMULATOR] = build / EMULATOR

    for name, path in libraries_in(tools.run_command(["ldd", *files.values()])).items():
        if not SYSTEM_LIBRARY.match(name):
            files[f"lib/{name}"] = path
    installed = libraries_in(tools.run_command(["/sbin/ldconfig", "-p"]))
    files |= {f"lib/spare/{name}": installed[name] for name in SPARE_LIBRARIES if name in installed}

    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / name)
        if not source.is_relative_to(build):
            copy_licence(source, root)
