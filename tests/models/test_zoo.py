"""The zoo's verdicts must be able to say no. The sweep itself is scripts/zoo."""

import onnx
import pytest

from benchmarks import reference, runners
from benchmarks.zoo import catalogue, verdict

MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
small (float[batch, 20] x) => (float[batch, 20] y) {
  a = Exp(x)
  [squash] b = Tanh(a)
  y = Mul(b, x)
}
"""


class Planted(runners.Compiled):
    """Takes every Tanh for a Sigmoid."""

    def __call__(self, model, inputs, kept):
        proto = onnx.load(model)
        for node in proto.graph.node:
            node.op_type = node.op_type.replace("Tanh", "Sigmoid")
        onnx.save(proto, self.module.with_name("planted.onnx"))
        return super().__call__(self.module.with_name("planted.onnx"), inputs, kept)


@pytest.fixture
def model(tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "small.onnx")
    return tmp_path / "small.onnx"


@pytest.mark.parametrize(
    ("amplifies", "message"), [(False, "off by .* at {'batch': 1}"), (True, 'node "squash"')]
)
def test_a_wrong_operator_fails(model, monkeypatch, amplifies, message):
    entry = catalogue.Model("", catalogue.script(""), "batch=1 batch=3", {}, amplifies)
    monkeypatch.setitem(catalogue.MODELS, "small", entry)
    assert verdict.judge("small", runners.Compiled([], model, model.parent)).startswith("matches")
    with pytest.raises(verdict.MismatchError, match=message):
        verdict.judge("small", Planted([], model, model.parent))


def test_right_operators_pass_one_by_one(model):
    inputs = reference.make_inputs(model, {"batch": 2})
    assert verdict.check_each_operator(runners.Compiled([], model, model.parent), inputs) == 3
