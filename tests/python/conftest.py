"""The package is the one in the build folder. Its cache is a temporary one."""

import ctypes
import os
import subprocess
import sys
import textwrap

import pytest

from benchmarks import tools

AFFINE = """
function main {
  %x = input f32[rows, 2]
  %bias = input f32[2]
  %sum = compute f32[rows, 2] (i, j) %x[i, j] + %bias[j]
  %total = compute f32[rows] (i) sum(j < 2) %sum[i, j]
  return %sum, %total
}
"""


@pytest.fixture(scope="session", autouse=True)
def _environment(tmp_path_factory):
    emulator = tools.build_folder() / "emulated-cuda" / "libcuda.so.1"
    if emulator.exists() and not os.environ.get("PLAIT_REAL_CUDA"):
        ctypes.CDLL(str(emulator))  # LD_LIBRARY_PATH was read when this process started.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAIT_MODULE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PYTHONPATH", str(tools.build_folder() / "python"))
        yield


@pytest.fixture(scope="session")
def affine():
    import plait

    return plait.compile(AFFINE)


@pytest.fixture(scope="session")
def run_python():
    """run_python(code) gives what a new interpreter prints. It must end well, and not complain."""

    def run(code, *arguments, **options):
        command = [sys.executable, "-X", "dev", "-c", textwrap.dedent(code), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
        return done.stdout

    return run
