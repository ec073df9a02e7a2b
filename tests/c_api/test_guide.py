"""The headers under strict compilers, the examples of the C guide, and the C and C++ samples."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from benchmarks.models import ROOT
from benchmarks.tools import build_folder, build_setting, run_command
from tests.sanitized.programs import WITHOUT_LEAK_CHECK, link_flags

INCLUDE = f"-I{ROOT}/runtime/include"
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
STRICTER = ["-Wconversion", "-Wsign-conversion", "-Wshadow", "-Wundef", "-Wcast-qual"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_sessions(page, folder, **variables):
    """Each command must print the lines that follow it, where ... stands for any text."""
    path = f"{build_folder() / 'bin'}:{os.environ['PATH']}"
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)
    for command, expected in steps:
        environment = os.environ | variables | {"PATH": path}
        result = subprocess.run(
            command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, f"{command}\n{result.stderr}"
        pattern = re.escape(expected).replace(re.escape("..."), ".*")
        assert re.fullmatch(pattern, result.stdout, re.DOTALL), f"{command}\n{result.stdout}"
    return len(steps)


def compile_programs(page, folder):
    for program in blocks(page, "pir"):
        (folder / program.split()[1]).write_text(program)
    run_sessions(page, folder)


def build_and_run(compiler, source, *flags):
    libraries = build_folder() / "lib"
    link = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lplait", *link_flags()]
    program = source.with_suffix("")
    run_command([build_setting(compiler), *STRICT, *flags, INCLUDE, source, "-o", program, *link])
    subprocess.run([*WITHOUT_LEAK_CHECK, program], cwd=source.parent, check=True, timeout=600)


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
@pytest.mark.parametrize(
    ("header", "standard"), [("plait.h", "c99"), ("plait.h", "c++11"), ("plait.hpp", "c++17")]
)
def test_a_header_compiles_without_warnings(compiler, header, standard, tmp_path):
    if not shutil.which(compiler if standard == "c99" else compiler.replace("gcc", "g++")):
        pytest.skip(f"{compiler} is not installed for {standard}")
    source = tmp_path / ("use.c" if standard == "c99" else "use.cc")
    source.write_text(f"#include <plait/{header}>\n")
    run_command(
        [compiler, f"-std={standard}", *STRICT, *STRICTER, INCLUDE, "-fsyntax-only", source]
    )


@pytest.mark.parametrize("name", ["c-api.md", "c-memory.md", "c-ordering.md"])
def test_the_examples_of_a_page_run(name, device_flags, tmp_path):
    first, page = ROOT / "docs/c-api.md", ROOT / "docs" / name
    compile_programs(first, tmp_path)
    examples = blocks(page, "c")
    if page != first:
        compile_programs(page, tmp_path)
        examples = blocks(first, "c")[:2] + examples
    flags = ["-std=c99"]
    if any("dlpack.h" in example for example in examples):
        if build_setting("PLAIT_DLPACK_HEADERS").endswith("NOTFOUND"):
            pytest.skip("this build has no DLPack")
        flags.append(f"-isystem{build_setting('PLAIT_DLPACK_HEADERS')}")
    if any("my_stream" in example for example in examples):
        device_flags("cuda")
        flags.append(f"-include{Path(__file__).with_name('my_stream.h')}")

    outer = [it for it in examples if it.startswith(("#include", "static "))]
    inner = [it for it in examples if it not in outer]
    source = tmp_path / "examples.c"
    source.write_text("".join([*outer, "int main(void) {\n", *inner, "}\n"]))
    build_and_run("CMAKE_C_COMPILER", source, *flags)
    if page == first:
        events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        assert [it["name"] for it in events if it.get("cat") == "dispatch"] == ["y"]


def test_the_example_in_cpp_runs(tmp_path):
    page = ROOT / "docs/c-api.md"
    compile_programs(page, tmp_path)
    (example,) = blocks(page, "cpp")
    (tmp_path / "example.cc").write_text(example)
    build_and_run("CMAKE_CXX_COMPILER", tmp_path / "example.cc", "-std=c++17")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder with the runtime's component, and a copy of the samples."""
    folder = tmp_path_factory.mktemp("installed")
    place = ["--prefix", folder, "--component", "runtime"]
    run_command(["cmake", "--install", build_folder(), *place])
    shutil.copytree(ROOT / "samples", folder / "samples", ignore=shutil.ignore_patterns("build"))
    return folder


@pytest.mark.parametrize("name", sorted(it.parent.name for it in ROOT.glob("samples/*/main.c*")))
def test_a_sample_builds_alone_and_does_what_its_readme_says(name, installed):
    folder = installed / "samples" / name
    compilers = {
        "CC": build_setting("CMAKE_C_COMPILER"),
        "CXX": build_setting("CMAKE_CXX_COMPILER"),
    }
    variables = {"CMAKE_PREFIX_PATH": str(installed), "LDFLAGS": " ".join(link_flags())}
    assert run_sessions(folder / "README.md", folder, **variables, **compilers)
