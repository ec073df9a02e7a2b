"""plait-compile --keep, and plait-interpret."""

import numpy as np
import onnx
import pytest

NESTED = """
<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
nested (float[n, 2] x) => (float[n, 2] y) {
  [first] squared = Mul(x, x)
  same = Identity(squared)
  extents = Shape(x)
  yes = Constant<value = bool {1}>()
  chosen = If(yes) <
    then_branch = a () => (float[n, 2] inner) { inner = Neg(same) },
    else_branch = b () => (float[n, 2] other) { other = Abs(same) }>
  y = local.Twice(chosen)
}
<domain: "local", opset_import: ["" : 17]>
Twice (a) => (doubled) { doubled = Add(a, a) }
"""
LOOP = """
function main {
  %x = input f32[2]
  %start = compute f32[2] (i) %x[i] + 1.0
  call double(0, %start) while true defines trips
  %y = result f32[2]
  return %y
}
private function double {
  arguments trip
  %x = input f32[2]
  %twice = compute f32[2] (i) 2.0 * %x[i]
  return i64(trip < 2), trip + 1, %twice
}
"""


@pytest.fixture
def nested(tmp_path):
    onnx.save(onnx.parser.parse_model(NESTED), tmp_path / "nested.onnx")
    return tmp_path / "nested.onnx"


def test_kept_values_follow_the_outputs_in_the_order_of_the_patterns(
    nested, compile_model, run_module
):
    module = compile_model(nested, "--keep=ext*", "--keep=first", "--keep=s*", "--keep=y")
    results = run_module(module, {"x": np.float32([[1, 3]])})
    assert [result.tolist() for result in results] == [[[-2, -18]], [1, 2], [[1, 9]], [[1, 9]]]


def test_a_star_passes_over_what_cannot_be_kept(nested, run_tool):
    printed = run_tool("plait-interpret", nested, "--keep=*", "--input=1x2xf32=1 3").stdout
    names = [line.split('"')[1] for line in printed.splitlines()]
    assert names == ["y", "squared", "same", "extents", "yes", "chosen"]
    assert 'output 5 "chosen": 1x2xf32=[-1 -9]' in printed


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("inner", 'the value "inner" is inside the node "If_4" (If)'),
        ("doubled", 'the value "doubled" is inside the function "Twice"'),
        ("quare", 'a pattern must match a whole name, as "*quare*" does'),
        ("sqaured", 'did you mean "squared"?'),
        ("nothing like it", "matches no node, and no value"),
    ],
)
def test_what_cannot_be_kept_is_an_error(nested, error_of, pattern, message):
    output = nested.with_suffix(".plait")
    assert message in error_of("plait-compile", nested, "-o", output, f"--keep={pattern}")


def test_ops_of_a_program_are_kept_outside_its_loops(tmp_path, run_tool, error_of):
    program = tmp_path / "loop.pir"
    program.write_text(LOOP)
    printed = run_tool("plait-interpret", program, "--keep=start", "--input=2xf32=1 2").stdout
    assert printed == 'output 0 "y": 2xf32=16 24\noutput 1 "start": 2xf32=2 3\n'
    assert 'is inside the function "double"' in error_of("plait-interpret", program, "--keep=twice")


def test_the_interpreter_names_what_does_not_fit(nested, error_of):
    assert 'input 0 "x": expected f32[n, 2]' in error_of("plait-interpret", nested, "--input=3xf32")
    assert 'one of: "main"' in error_of("plait-interpret", nested, "--function=f")
