"""What a model costs follows from what it computes, and not from how that is written down."""

import json
import random

import onnx
import pytest
from onnx import helper

from tests.models.families import FAMILIES
from tests.onnx.graphs import make_model, weights


@pytest.fixture
def cost_of(compile_model, tmp_path):
    """Gives the dispatches, the bytes moved and the arithmetic."""

    def measure(model):
        plan = tmp_path / "plan.json"
        compile_model(model, "--device=cpu,arch=x86-64-v3", f"--write-plan={plan}").unlink()
        (function,) = json.loads(plan.read_text())["functions"]
        return function["predicted"]["work"]

    return measure


def with_nodes(model, nodes):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    del copy.graph.node[:]
    copy.graph.node.extend(nodes)
    return copy


def shuffled(model, seed):
    """With its nodes in a random one of the valid orders."""
    chance = random.Random(seed)
    waiting, nodes = list(model.graph.node), []
    missing = {name for node in waiting for name in node.output}
    while waiting:
        ready = [n for n, node in enumerate(waiting) if missing.isdisjoint(node.input)]
        nodes.append(waiting.pop(chance.choice(ready)))
        missing -= set(nodes[-1].output)
    return with_nodes(model, nodes)


def obstructed(model, seed):
    """With some operands flattened and restored, or passed through Identity."""
    chance = random.Random(seed)
    computed = {name for node in model.graph.node for name in node.output}
    nodes = [helper.make_node("Constant", [], ["all"], value_ints=[-1])]
    for node in with_nodes(model, model.graph.node).graph.node:
        for place, name in enumerate(node.input):
            new, roll = f"obstacle{len(nodes)}", chance.random()
            if name not in computed or roll > 0.5:
                continue
            node.input[place] = new
            if roll > 0.4:
                nodes.append(helper.make_node("Identity", [name], [new]))
                continue
            nodes += [
                helper.make_node("Shape", [name], [f"{new}.shape"]),
                helper.make_node("Reshape", [name, "all"], [f"{new}.flat"]),
                helper.make_node("Reshape", [f"{new}.flat", f"{new}.shape"], [new], allowzero=1),
            ]
        nodes.append(node)
    return with_nodes(model, nodes)


def branches():
    """Has ties that a greedy choice must break, and work that is spelled twice."""
    return make_model(
        "g = MatMul(x, gate); u = MatMul(x, up); s = Sigmoid(g); h = Mul(s, u);"
        "a = Mul(t, rate); c = Cos(a); c2 = Cos(a); n = Sin(a); p = Mul(h, c); q = Mul(h, c2);"
        "r = Mul(x, n); y = Add(p, r); y2 = Softmax(q); y3 = MatMul(c, up);"
        "e = Exp(c); y4 = Neg(e)",
        x=(48, 64),
        t=(48, 1),
        rate=weights(64),
        gate=weights(64, 64),
        up=weights(64, 64) * 2,
    )


GRAPHS = {"branches": branches} | {
    name: FAMILIES[name] for name in ("encoder", "decoder_step", "resnet", "vae_decoder")
}


@pytest.mark.parametrize("name", GRAPHS)
def test_neither_order_nor_reshapes_matter(cost_of, name):
    model = GRAPHS[name]()
    expected = cost_of(model)
    for seed in range(6 if name == "branches" else 1):
        assert cost_of(shuffled(model, seed)) == expected, seed
        assert cost_of(shuffled(obstructed(model, seed), seed)) == expected, seed


VALUES = {
    "x": (2, 4, 48, 32),
    "w": weights(32, 32),
    "g": weights(32),
    "last": [-1],
    "one": 1.0,
    "two": 2.0,
    "half": 0.5,
    "root": 2**0.5,
    "tiny": 1e-5,
}
SPELLINGS = {
    "layer norm": [
        "y = LayerNormalization(x, g)",
        "m = ReduceMean(x, last); c = Sub(x, m); s = Pow(c, two); v = ReduceMean(s, last);"
        "e = Add(v, tiny); d = Sqrt(e); n = Div(c, d); y = Mul(n, g)",
        "m = ReduceMean(x, last); s = Mul(x, x); q = ReduceMean(s, last); p = Mul(m, m);"
        "v = Sub(q, p); e = Add(v, tiny); d = Sqrt(e); c = Sub(x, m); n = Div(c, d); y = Mul(n, g)",
    ],
    "RMS norm": [
        "y = RMSNormalization(x, g)",
        "s = Pow(x, two); v = ReduceMean(s, last); e = Add(v, tiny); d = Sqrt(e);"
        "r = Reciprocal(d); n = Mul(x, r); y = Mul(g, n)",
    ],
    "GELU": [
        "h = MatMul(x, w); y = Gelu(h)",
        "h = MatMul(x, w); d = Div(h, root); e = Erf(d); a = Add(e, one); m = Mul(h, a);"
        "y = Mul(m, half)",
        "h = MatMul(x, w); m = Mul(h, half); d = Div(h, root); e = Erf(d); a = Add(one, e);"
        "y = Mul(m, a)",
    ],
    "attention": [
        "y = Attention(x, x, x)",
        "t = Transpose<perm=[0,1,3,2]>(x); s = MatMul(x, t); d = Div(s, root); p = Softmax(d);"
        "y = MatMul(p, x)",
        "t = Transpose<perm=[0,1,3,2]>(x); q = Mul(x, root); k = Mul(t, half); s = MatMul(q, k);"
        "m = ReduceMax(s, last); c = Sub(s, m); e = Exp(c); z = ReduceSum(e, last); p = Div(e, z);"
        "y = MatMul(p, x)",
    ],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_is_one_dispatch_that_moves_the_same_bytes(cost_of, name):
    costs = [cost_of(make_model(nodes, 23, **VALUES)) for nodes in SPELLINGS[name]]
    assert {(cost["dispatches"], cost["bytes_moved"]) for cost in costs} == {
        (1, costs[0]["bytes_moved"])
    }
