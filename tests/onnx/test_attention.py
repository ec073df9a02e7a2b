"""Attention runs in one pass, in memory that grows with its length, however it is spelled."""

import json

import numpy as np
import pytest

from tests.onnx.graphs import booleans, make_model

HEADS = {"q": (2, 4, "m", 16), "k": (2, 4, "m", 16), "v": (2, 4, "m", 16)}
ROWS = {"q": (2, "m", 64), "k": (2, "m", 32), "v": (2, "m", 32)}
PADDING = {"keep": booleans(2, 1, 1, "m"), "zero": 0.0}
PRODUCTS = "t = Transpose<perm=[0,1,3,2]>(k); s = MatMul(q, t);"
CAUSAL = (
    "shape = Shape<start=2,end=3>(q); square = Concat<axis=0>(shape, shape);"
    "full = Expand(least, square); mask = Trilu(full, one);"
)

SPELLINGS = {
    "eager": (
        PRODUCTS + "d = Div(s, root); mask = Where(keep, zero, least); b = Add(d, mask);"
        "p = Softmax(b); y = MatMul(p, v)",
        HEADS | PADDING | {"root": 4.0, "least": -3e38},
    ),
    "by hand": (
        PRODUCTS + CAUSAL + "b = Add(s, mask); top = ReduceMax(b, last); c = Sub(b, top);"
        "e = Exp(c); z = ReduceSum(e, last); p = Div(e, z); y = MatMul(p, v)",
        HEADS | {"least": -1e4, "one": 1, "last": [-1]},
    ),
    "sdpa": (
        "t = Transpose<perm=[0,1,3,2]>(k); a = Mul(q, half); c = Mul(t, half); s = MatMul(a, c);"
        + CAUSAL
        + "hidden = Where(keep, mask, least); b = Add(s, hidden); p = Softmax(b); lost = IsNaN(p);"
        "w = Where(lost, zero, p); y = MatMul(w, v)",
        HEADS | PADDING | {"half": 0.5, "least": -np.inf, "one": 1},
    ),
    "heads merged with the batch": (
        PRODUCTS + CAUSAL + "b = Add(s, mask); flat = Concat<axis=0>(eight, square);"
        "r = Reshape(b, flat); p = Softmax(r); w = Reshape(v, rows); y = MatMul(p, w)",
        HEADS | {"least": -3e38, "one": 1, "eight": [8], "rows": [8, -1, 16]},
    ),
    "einsum": (
        's = Einsum<equation="bhid,bhjd->bhij">(q, k); p = Softmax(s);'
        'y = Einsum<equation="bhij,bhjd->ibhd">(p, v)',
        HEADS,
    ),
    "Attention": (
        "y = Attention<is_causal=1,q_num_heads=4,kv_num_heads=2,softcap=9.0>(q, k, v)",
        ROWS,
    ),
    "MultiHeadAttention": (
        "y = com.microsoft.MultiHeadAttention<num_heads=4,unidirectional=1>(q, q, q)",
        {"q": ROWS["q"]},
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_it_matches(check, name):
    nodes, values = SPELLINGS[name]
    check(nodes, opset=23, extents=[{"m": 1}, {"m": 141}], **values)


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize("name", SPELLINGS)
def test_nothing_is_stored_for_each_query_and_key(compile_model, tmp_path, name, device):
    nodes, values = SPELLINGS[name]
    plan = tmp_path / "plan.json"
    # A mask of bytes would take 1 GiB, and queries, keys, values and results take 16 MiB each.
    flags = [f"--device={device},budget=256MiB", "--dim=m=1..32768", f"--write-plan={plan}"]
    compile_model(make_model(nodes, 23, **values), *flags)
    (function,) = json.loads(plan.read_text())["functions"]
    assert len(function["dispatches"]) <= 3


def test_finding_the_fully_masked_queries_takes_little_gpu_scratch(compile_model):
    shape = (1, 1, "m", 4)
    model = make_model("y = Attention<is_causal=1>(q, k, v)", 23, q=shape, k=shape, v=shape)
    # The compiler refuses what exceeds the budget. A total for every 64 scores would take 64 MiB.
    compile_model(model, "--device=vulkan,budget=8MiB", "--dim=m=1..32768")
