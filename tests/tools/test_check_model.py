"""scripts/check-model must name the node at fault. Faults are planted by editing the model."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from benchmarks import models, runners
from benchmarks.check.command import compare

CHAIN = """
<ir_version: 8, opset_import: ["" : 17]>
chain (float[5, 8] x, float[5, 8] mask) => (float[5, 8] y) {
  [shift] a = Exp(x)
  [root] b = Sqrt(a)
  [squash] c = Tanh(b)
  [hide] d = Add(c, mask)
  [weigh] e = Softmax(d)
  [scale] f = Mul(e, b)
  [mix] y = Sub(f, x)
}
"""
RANDOM = np.random.default_rng(0)
INPUTS = {
    "x": RANDOM.standard_normal((5, 8), np.float32),
    "mask": np.tile(np.float32([0] * 7 + [-3e38]), (5, 1)),
}


@pytest.fixture
def write(tmp_path):
    def save(text, name="model"):
        onnx.save(onnx.parser.parse_model(text), tmp_path / f"{name}.onnx")
        return tmp_path / f"{name}.onnx"

    return save


@pytest.fixture
def report(write, tmp_path, capsys):
    """What is said of a compiler that takes `right` for `wrong`, unless `cure` is kept."""

    def run(right, wrong, cure=None, reference=runners.onnx_runtime):
        model, planted = write(CHAIN), write(CHAIN.replace(right, wrong), "planted")
        compiled = runners.Compiled([], planted, tmp_path)

        def subject(path, inputs, kept):
            return compiled(path if cure in kept else planted, inputs, kept)

        assert not compare(model, INPUTS, subject, reference, "")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("reference", [runners.onnx_runtime, runners.interpreter])
def test_a_planted_difference_is_named(report, reference):
    text = report("Tanh(b)", "Sigmoid(b)", reference=reference)
    assert 'The first to go wrong is node "squash" (Tanh): it differs' in text
    assert 'output "c" float32[5, 8]: 40 of 40 elements differ' in text


def test_a_planted_nan_is_named(report):
    assert 'node "root" (Sqrt): it turns NaN' in report("Sqrt(a)", "Acos(a)")


def test_a_mask_does_not_dwarf_a_difference(report):
    assert 'go wrong is node "hide"' in report("Add(c, mask)", "Sub(mask, c)")


def test_a_fault_that_keeping_hides_is_narrowed_down(report):
    text = report("Tanh(b)", "Sigmoid(b)", cure="c")
    assert "Keeping every value hides the difference" in text
    assert "It shows with all but 1 kept" in text
    assert 'go wrong is node "hide"' in text
    assert 'input "b": float32[5, 8]' in text
    assert 'computed together with node "squash" (Tanh)' in text


def check_model(*arguments):
    command = [sys.executable, "-m", "benchmarks.check.command", *map(str, arguments)]
    result = subprocess.run(command, cwd=models.ROOT, capture_output=True, text=True, check=False)
    return result.returncode, result.stdout + result.stderr


def test_rounding_that_grows_blames_no_node(write):
    model = write("""
      <ir_version: 8, opset_import: ["" : 17]>
      chaos (float[40, 300] x) => (float[40] y) <float big = {1e6}, int64[1] axis = {1}> {
        total = ReduceSum<keepdims = 0>(x, axis)
        angle = Mul(total, big)
        [wave] y = Sin(angle)
      }""")
    status, text = check_model(model, "--against=interpreter")
    assert status == 1
    assert 'rounding that has grown.\nIt first shows at node "wave" (Sin)' in text


def test_a_nan_that_both_have_is_traced_past_one_that_is_masked(write, tmp_path):
    model = write("""
      <ir_version: 8, opset_import: ["" : 17]>
      roots (float[n] x) => (float[n] y) {
        harmless = Sqrt(x)
        bad = IsNaN(harmless)
        safe = Where(bad, x, harmless)
        [culprit] logarithm = Log(safe)
        y = Add(logarithm, x)
      }""")
    np.save(tmp_path / "x.npy", np.float32([4, -1, 9]))
    other = "--against=--device=cpu --device=cpu,memory=private --placement=random:1"
    status, text = check_model(model, f"--input=x=@{tmp_path}/x.npy", other)
    assert status == 0
    assert (
        'The first to give NaN is node "culprit" (Log).\n  input "safe": float32[3], from -1'
        in text
    )
