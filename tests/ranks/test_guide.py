"""Runs the examples of docs/machines.md."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from benchmarks import tools
from benchmarks.models import ROOT
from tests.sanitized.programs import link_flags

PAGE = (ROOT / "docs/machines.md").read_text()


def example(language):
    return re.search(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)[1]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """run(word...) gives what that command prints, in a folder with the page's files."""
    folder = tmp_path_factory.mktemp("machines")
    (folder / "hop.pir").write_text(example("pir"))
    (folder / "main.c").write_text(example("c"))
    build = tools.build_folder()
    paths = {"PATH": f"{build}/bin:{os.environ['PATH']}", "PYTHONPATH": f"{build}/python"}

    def run(*words, **variables):
        environment = os.environ | paths | variables
        done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(*shlex.split(example("console").splitlines()[0])[1:])
    return run


def test_the_session_with_a_plug_in_of_its_own(run, mpirun):
    if not shutil.which("mpicc"):
        pytest.skip("mpicc is not installed")
    build = example("sh").splitlines()[0].replace("drivers/", f"{ROOT}/drivers/")
    run(*shlex.split(build))
    command, expected = example("console").split("$ mpirun -n 2 ")[1].split("\n", 1)
    assert run(*mpirun(2), *shlex.split(command), PLAIT_MPI_PLUGIN="./libplait-mpi.so") == expected


def test_c_with_two_communicators(run, mpirun):
    if not shutil.which("mpicc"):
        pytest.skip("mpicc is not installed")
    libraries = tools.build_folder() / "lib"
    link = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lplait", *link_flags()]
    flags = ["-std=c99", "-Wall", "-Werror", f"-I{ROOT}/runtime/include"]
    run("mpicc", *flags, "main.c", *link, OMPI_CC=tools.build_setting("CMAKE_C_COMPILER"))
    assert sorted(run(*mpirun(4), "./a.out").splitlines()) == ["0 gives 3", "2 gives 9"]


def test_python(run, mpirun):
    if not list(tools.build_folder().glob("python/plait/_native*.so")):
        pytest.skip("the Python package was not built")
    code = example("python")
    assert run(*mpirun(2), sys.executable, "-c", code) == re.search(r"# (.*\n)", code)[1]
