"""Each mistake ends in exit status 2 and one clear message, and leaves no file behind."""

import json
import os
import platform
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

TOOLS = [
    "compile",
    "interpret",
    "opt",
    "calibrate",
    "run-module",
    "benchmark-module",
    "dump-module",
]
INPUTS = ("--input=1x2xf32", "--input=1x2xf32")


@pytest.fixture
def refusal(error_of, tmp_path):
    """refusal(tool, file, flags...) gives the message, having asked the tool for an output file."""
    folder = tmp_path / "outputs"
    folder.mkdir()

    def run(tool, file, *flags, **options):
        arguments = {"compile": [file, "-o", folder / "out.plait"], "dump-module": [file]}.get(
            tool, [f"--module={file}", f"--output=*{folder}/out.npy"]
        )
        message = error_of(f"plait-{tool}", *arguments, *flags, **options)
        assert not list(folder.iterdir())
        return message

    return run


@pytest.fixture
def module(affine):
    return Path(affine.removeprefix("--module="))


@pytest.mark.parametrize("tool", TOOLS)
def test_help_version_and_unknown_flags(run_tool, error_of, tool):
    name = f"plait-{tool}"
    assert "--flagfile" in run_tool(name, "--help").stdout
    assert run_tool(name, "--version").stdout.startswith(f"{name} 0.")
    assert error_of(name, "--verison") == 'unknown flag --verison (did you mean "--version"?)'
    assert "see --help" in error_of(name)


@pytest.mark.parametrize("tool", ["compile", "run-module", "benchmark-module", "dump-module"])
class TestBadFiles:
    @pytest.fixture
    def good(self, tool, affine_onnx, module):
        return affine_onnx if tool == "compile" else module

    def test_missing(self, refusal, tool, good):
        path = good.with_stem("absent")
        assert refusal(tool, path) == f"{path}: cannot open: No such file or directory"

    @pytest.mark.parametrize("kept", [0, 0.3, 0.9])
    def test_truncated(self, refusal, tool, good, kept, tmp_path):
        path = tmp_path / good.name
        path.write_bytes(good.read_bytes()[: int(good.stat().st_size * kept)])
        message = refusal(tool, path)
        assert message.startswith(str(path))
        assert any(word in message for word in ("empty", "truncated", "cut short")), message
        assert "\n" not in message

    def test_of_another_kind(self, refusal, tool, good, tmp_path):
        path = tmp_path / good.name
        with path.open("wb") as file:
            np.save(file, np.zeros(99))
        assert "a NumPy array" in refusal(tool, path)


def test_a_model_is_not_a_module(refusal, affine_onnx, module):
    assert "an ONNX model" in refusal("run-module", affine_onnx, *INPUTS)
    assert "a compiled Plait module" in refusal("compile", module)


def test_an_iree_module_is_told_apart(refusal, tmp_path):
    (tmp_path / "model.vmfb").write_bytes(b"PK\x03\x04" + bytes(26) + b"module.fb" + bytes(99))
    message = refusal("run-module", tmp_path / "model.vmfb")
    assert "IREE" in message
    assert "plait-compile" in message


def test_all_unsupported_operators_are_listed_at_once(refusal, run_tool, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17, "org.example" : 1]>
        odd (float[2] x) => (float[2] y) {
          a = org.example.Knit(x)
          b = Relu(a)
          y = org.example.Purl(b)
        }""")
    path = tmp_path / "odd.onnx"
    onnx.save(model, path)
    for text in (refusal("compile", path), run_tool("plait-dump-module", path).stdout):
        assert "Knit" in text
        assert "Purl" in text


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ((), ['no --input gives input 0 "x"']),
        (INPUTS[:1], ["has 2 inputs", "gives 1"]),
        ((*INPUTS, "--input=3"), ["has 2 inputs", "gives 3"]),
        (("--input=1x2xi32", INPUTS[1]), ['input 0 "x"', "?x2xf32", "1x2xi32"]),
        (("--input=2xf32", INPUTS[1]), ['input 0 "x"', "?x2xf32", "got 2xf32"]),
        (("--input=1x3xf32", INPUTS[1]), ['input 0 "x"', "?x2xf32", "1x3xf32"]),
        ((INPUTS[0], "--input=4x2xf32"), ['input 1 "bias"', "rows = 1", "4x2xf32"]),
        ((*INPUTS, "--function=other"), ["other", "main"]),
        ((*INPUTS, "--device=cuda:99"), ["cuda"]),
        ((*INPUTS, "--device=cpu:99"), ["cpu", "99"]),
        ((*INPUTS, "--device=cpu", "--device=cpu"), ["device"]),
        ((*INPUTS, "--expected_rtol=1,5"), ["--expected_rtol", "expected a number"]),
    ],
)
def test_flags_that_do_not_fit_the_module(refusal, module, flags, words):
    message = refusal("run-module", module, *flags)
    assert [word for word in words if word not in message] == [], message
    assert "\n" not in message


@pytest.mark.parametrize(
    ("tool", "flags", "victim"),
    [
        ("run-module", ["--trace=./m.plait"], "the module m.plait"),
        ("run-module", ["--output=*link"], "the module m.plait"),
        ("run-module", ["--trace=a.json", "--profile_out=./a.json"], "the other output a.json"),
        ("benchmark-module", ["--output=sum=@a", "--benchmark_out=a"], "the other output a"),
    ],
)
def test_an_output_replaces_no_module_and_no_other_output(
    error_of, module, tmp_path, tool, flags, victim
):
    shutil.copy(module, tmp_path / "m.plait")
    (tmp_path / "link").symlink_to("m.plait")
    message = error_of(f"plait-{tool}", "--module=m.plait", *INPUTS, *flags, cwd=tmp_path)
    assert message.endswith(f"the output would replace {victim}")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "m.plait"]
    assert (tmp_path / "m.plait").read_bytes() == module.read_bytes()


def test_a_closed_standard_output_is_an_error_and_no_file_gets_its_text(refusal, module, tmp_path):
    trace = f"--trace={tmp_path}/outputs/trace.json"
    message = refusal("run-module", module, *INPUTS, trace, preexec_fn=lambda: os.close(1))
    assert message == "cannot write to standard output: Bad file descriptor"


def test_notes_that_cannot_be_written_are_lost_and_no_file_gets_them(run_tool, affine, tmp_path):
    flags = "--benchmark_min_time=1x", f"--benchmark_out={tmp_path}/report.json"
    run_tool("plait-benchmark-module", affine, *flags, preexec_fn=lambda: os.close(2))
    assert json.loads((tmp_path / "report.json").read_text())["benchmarks"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the levels are x86-64's")
@pytest.mark.unsanitized("qemu cannot map a sanitizer's shadow memory")
def test_a_processor_that_lacks_the_instructions(refusal, compile_model, affine_onnx):
    module = compile_model(affine_onnx, "--device=cpu,arch=x86-64-v3")
    message = refusal("run-module", module, *INPUTS, prefix=["qemu-x86_64", "-cpu", "Nehalem"])
    assert "avx2" in message
