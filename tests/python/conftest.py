"""The package is the one in the build folder. Its cache is a temporary one."""

import ctypes
import functools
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

# The first adds 1 to x, n times. The second never ends, and never leaves the VM.
LOOPS = """
function tensors {
  %count = input i64[]
  %x = input f32[2]
  read n = %count[]
  call add_one(0, n, %x) while 0 < n defines trips
  %y = result f32[2]
  return %y
}

private function add_one {
  arguments trip, n
  %x = input f32[2]
  %y = compute f32[2] (i) %x[i] + 1.0
  return i64(trip + 1 < n), trip + 1, %y
}

function scalars {
  %x = input f32[n]
  call count(0, n) while 0 < n defines last
  %y = compute f32[n] (i) %x[i] + f32(last)
  return %y
}

private function count {
  arguments trip, step
  return i64(0 < step), (trip + step) % 7
}
"""

SQUARE = """
function square {
  %x = input i64[n]
  %y = compute i64[n] (i) %x[i] * %x[i]
  return %y
}
"""

TWICE = """
imported function square {
  %x = input i64[n]
  %y = result i64[n]
  return %y
}

function main {
  %x = input i64[n]
  call square(%x)
  %y = result i64[n]
  call square(%y)
  %z = result i64[n]
  return %z
}
"""

HISTORY = """
global digits = constant i64[] [0]

function main {
  %digit = input i64[]
  %digits = load digits i64[]
  %next = compute i64[] () %digits[] * 10 + %digit[]
  store digits = %next
  return %next
}
"""

PROGRAMS = {"affine": AFFINE, "loops": LOOPS, "square": SQUARE, "twice": TWICE, "history": HISTORY}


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
def compiled(tmp_path_factory):
    """compiled(name) is the path of that program's module."""
    import plait

    folder = tmp_path_factory.mktemp("programs")

    @functools.cache
    def path_of(name):
        plait.compile(PROGRAMS[name], output=folder / f"{name}.plait")
        return folder / f"{name}.plait"

    return path_of


@pytest.fixture(scope="session")
def programs():
    return PROGRAMS


@pytest.fixture(scope="session")
def affine(compiled):
    import plait

    return plait.load(compiled("affine"))


@pytest.fixture(scope="session")
def run_python():
    """run_python(code) gives what a new interpreter prints. It must end well, and not complain."""

    def run(code, *arguments, may_warn=False, **options):
        command = [sys.executable, "-X", "dev", "-c", textwrap.dedent(code), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        assert may_warn or done.stderr == ""
        return done.stdout

    return run
