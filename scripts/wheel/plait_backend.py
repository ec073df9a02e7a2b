"""The build backend that pip calls: scikit-build-core's, with a check before and bundling after."""

import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import plait_bundling
from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

Settings = dict[str, list[str] | str] | None

ROOT = Path(__file__).resolve().parents[2]
# As deep in the checkout as build/, so that the paths which the compiler sees are the same.
BUILD = ROOT / "build-wheel"

prepare_metadata_for_build_wheel = build.prepare_metadata_for_build_wheel


def requirements(group: str) -> list[str]:
    lines = (ROOT / f"scripts/requirements/{group}.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def is_debian_12() -> bool:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return False
    return (release["ID"], release.get("VERSION_ID")) == ("debian", "12")


def missing_packages() -> list[str]:
    """Without dpkg to ask, that is all of them."""
    missing = requirements("debian")
    if shutil.which("dpkg-query"):
        query = ["dpkg-query", "-W", "-f=${Package} ${db:Status-Status}\n", *missing]
        states = subprocess.run(query, capture_output=True, text=True, check=False).stdout
        missing = [name for name in missing if f"{name} installed" not in states.splitlines()]
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        missing.append("python3-dev")
    return missing


def check_packages() -> None:
    if os.environ.get("PLAIT_SKIP_INSTALL") or not (missing := " ".join(missing_packages())):
        return
    if is_debian_12():
        sys.exit(
            "Building Plait needs system packages that are missing. As root, run:\n\n"
            f"    apt-get update && apt-get install --no-install-recommends {missing}\n"
        )
    sys.exit(
        "Building Plait needs your system's equivalents of these Debian 12 packages:\n\n"
        f"    {missing}\n\nInstall them, then try again with PLAIT_SKIP_INSTALL=1."
    )


def preset_settings() -> dict[str, list[str] | str]:
    """The default preset's compilers and flags, so that ccache serves both builds."""
    presets = json.loads((ROOT / "CMakePresets.json").read_text())["configurePresets"]
    variables = next(preset for preset in presets if preset["name"] == "default")["cacheVariables"]
    del variables["CMAKE_BUILD_TYPE"]
    if not is_debian_12():
        # Another system's headers may bring warnings that nobody has seen.
        del variables["PLAIT_WARNINGS_AS_ERRORS"]
    return {f"cmake.define.{name}": value for name, value in variables.items()}


def linked_packages() -> dict[str, list[str] | str]:
    """pip's folder has a new name in each build, which would defeat ccache, so CMake gets links."""
    settings: dict[str, list[str] | str] = {"build-dir": str(BUILD)}
    BUILD.mkdir(exist_ok=True)
    places = {
        "nanobind_DIR": "nanobind/cmake",
        "PLAIT_CUDA_FALLBACK": "nvidia/cu13",
        "PLAIT_DLPACK_HEADERS": "tvm_ffi/include",
    }
    for variable, place in places.items():
        name = Path(place).parts[0]
        (BUILD / name).unlink(missing_ok=True)
        if folder := next((path for path in sys.path if Path(path, place).is_dir()), None):
            (BUILD / name).symlink_to(Path(folder, name).resolve())
            settings[f"cmake.define.{variable}"] = str(BUILD / place)
    return settings


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    check_packages()
    # Of NVIDIA's packages, the one with the headers.
    cuda = [line for line in requirements("cuda") if line.startswith("nvidia-cuda-runtime")]
    ours = [*requirements("nanobind"), *requirements("dlpack"), *cuda]
    return [*ours, *build.get_requires_for_build_wheel(config_settings)]


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    check_packages()
    # With these, a clone in another folder finds the objects that this one compiled.
    os.environ.update(CCACHE_BASEDIR=str(ROOT), CCACHE_NOHASHDIR="1")
    settings = preset_settings() | linked_packages() | (config_settings or {})
    with tempfile.TemporaryDirectory() as folder:
        bare = Path(folder, build.build_wheel(folder, settings, metadata_directory))
        return plait_bundling.bundle(bare, Path(wheel_directory)).name
