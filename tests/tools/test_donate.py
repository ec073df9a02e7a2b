"""plait-compile --donate. The tools donate nothing, so the runtime copies such an input."""

import numpy as np
import onnx.parser
import pytest

CACHE = """
<ir_version: 10, opset_import: ["" : 21]>
step (float[4, 2] cache, int64[1, 1] at, float[1, 2] row) => (float[4, 2] filled, float[4, 2] old) {
  filled = ScatterND(cache, at, row)
  old = Neg(cache)
}
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("donate") / "cache.onnx"
    onnx.save(onnx.parser.parse_model(CACHE), path)
    return path


def test_a_donated_cache_needs_no_copy(compile_model, run_module, model):
    stop = "--stop-after=order-writes"
    assert "cache.copy" in compile_model(model, stop).read_text()
    assert "cache.copy" not in compile_model(model, stop, "--donate=cache").read_text()
    inputs = {
        "cache": np.ones((4, 2), np.float32),
        "at": np.array([[2]]),
        "row": np.array([[5, 6]], np.float32),
    }
    filled, old = run_module(compile_model(model, "--donate=cache"), inputs)
    assert filled.tolist() == [[1, 1], [1, 1], [5, 6], [1, 1]]
    assert (old == -1).all()


def test_a_plan_remembers_it(compile_model, model, tmp_path):
    plan = tmp_path / "plan.json"
    first = compile_model(model, "--donate=ca*", f"--write-plan={plan}")
    assert compile_model(model, f"--placement={plan}").read_bytes() == first.read_bytes()


def test_a_pattern_must_match(error_of, model, tmp_path):
    message = error_of("plait-compile", model, "-o", tmp_path / "out.plait", "--donate=cash")
    assert "--donate=cash: matches no input" in message
