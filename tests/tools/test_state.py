"""plait-compile --state, and several calls in one context."""

import onnx
import pytest


@pytest.fixture
def write(tmp_path):
    def run(graph):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> {graph}')
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return run


@pytest.fixture
def running_sum(write):
    def run(before, after):
        return write(f"""g (float[b, 2] x, float[n, 2] "{before}")
          => (float[?, 2] y, float[?, 2] "{after}") {{
          "{after}" = Add(x, "{before}")
          y = Neg("{after}")
        }}""")

    return run


def results_of(run_tool, module, *inputs, status=0):
    flags = [flag for value in inputs for flag in ("--then", f"--input={value}")][1:]
    result = run_tool("plait-run-module", f"--module={module}", *flags, status=status)
    lines = (result.stdout + result.stderr).splitlines()
    return [line.removeprefix("result[0]: ") for line in lines if not line.startswith("EXEC")]


@pytest.mark.parametrize(
    ("before", "after", "flag"),
    [
        ("past_key_values.0.key", "present.0.key", "--state"),
        ("state", "stateN", "--state"),
        ("cache_in", "cache_out", "--state"),
        ("c_0", "c_n", "--state"),
        ("a:0", "b:0", "--state=a:0:b:0"),
    ],
)
def test_a_pair_is_kept_at_the_batch_of_the_first_call(
    run_tool, running_sum, tmp_path, before, after, flag
):
    module = tmp_path / "out.plait"
    said = run_tool("plait-compile", flag, running_sum(before, after), "-o", module).stderr
    assert said.startswith(f"State {before}:{after} is kept, and starts as zeros of [b, 2]\nCPU")
    assert results_of(run_tool, module, "2x2xf32=1,2,3,4", "2x2xf32=10") == [
        "2x2xf32=[-1 -2][-3 -4]",
        "2x2xf32=[-11 -12][-13 -14]",
    ]


def test_a_cache_checks_its_batch_and_its_bound(run_tool, compile_model, write):
    model = write("""g (float[b, n] x, float[rows, t] past)
      => (float[?, ?] y, float[?, ?] present) {
      present = Concat<axis = 1>(past, x)
      y = Neg(present)
    }""")
    module = compile_model(model, "--state", "--dim=t=0..2")
    assert results_of(run_tool, module, "2x0xf32", "2x1xf32=1,2", "2x2xf32=3", "2x1xf32", status=2)[
        1:
    ] == [
        "2x1xf32=[-1][-2]",
        "2x3xf32=[-1 -3 -3][-2 -3 -3]",
        'plait-run-module: global "past.length": axis 0 is 3, which is not in 0..2',
    ]
    assert "cannot join" in results_of(run_tool, module, "2x1xf32", "3x1xf32", status=2)[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--state"], "no names make a pair"),
        (["--state=x:z"], 'the inputs are "x", "input", and the outputs are "y", "output"'),
        (["--state=x:y", "--state=input:y"], "the input or the output is in another pair"),
    ],
)
def test_pairs_that_do_not_exist_are_refused(error_of, running_sum, tmp_path, flags, message):
    model = running_sum("input", "output")
    assert message in error_of("plait-compile", model, "-o", tmp_path / "out.plait", *flags)


def test_a_cache_of_fixed_length_is_refused(error_of, write, tmp_path):
    model = write("""g (float[1] x, float[4] past) => (float[5] present) {
      present = Concat<axis = 0>(past, x)
    }""")
    message = error_of("plait-compile", model, "-o", tmp_path / "out.plait", "--state")
    assert "the output is f32[5], which cannot be the input f32[4] of the next call" in message


def test_a_call_reads_what_the_one_before_wrote(run_tool, affine, tmp_path):
    zeros = "--input=1x2xf32"
    first = ("--input=1x2xf32=1", zeros, f"--output=@{tmp_path}/a.npy", "--output=")
    second = (f"--input=@{tmp_path}/a.npy", zeros, *["--expected_output=1x2xf32=22,32"] * 2)
    wrong = (zeros, zeros, *["--expected_output=1x2xf32=1"] * 2)
    run_tool("plait-run-module", affine, *first, "--then", *second)
    run_tool("plait-run-module", affine, *wrong, "--then", *second, status=1)
