"""Shapes, axes, steps, pads and scales that arrive as the elements of inputs."""

import numpy as np
import pytest

from benchmarks import reference
from tests.onnx.graphs import Input, integers, make_model

END = np.iinfo(np.int64).max


def calls(nodes, x, opset=21, **lists):
    """Each of `lists` has a value for every call. x is an f32 input of that shape."""
    return pytest.param(nodes, x, opset, lists, id=nodes)


def model_for(nodes, x, opset, values):
    given = {name: np.asarray(value) for name, value in values.items()}
    given = {n: v.astype(np.float32) if v.dtype.kind == "f" else v for n, v in given.items()}
    inputs = {name: Input(value.shape, value.dtype.name) for name, value in given.items()}
    return make_model(nodes, opset, x=x, **inputs), given


# fmt: off
CASES = [
    calls("y = ReduceSum(x, a); y2 = ReduceLogSumExp<keepdims=0>(x, a); u = Unsqueeze(x, a);"
          "y3 = Squeeze(u, a); y4 = Shape(u)", (2, 3, 5), a=[[0, 1], [-1, 0], [2, 1]]),
    calls("y = CumSum<reverse=1>(x, a); y2 = DFT(x, , a)", (3, 19, 2), a=[0, 1, -2]),
    calls("r = Reshape(x, s); y = Softmax(r)", (2, 3, 4), s=[[0, -1, 2], [4, 0, 2], [-1, 1, 1]]),
    calls("y = Slice(x, a, b, c, d)", (5, 7, 3), a=[[1, -2], [END, 0], [3, 3]],
          b=[[END, -END], [-END - 1, 2], [1, 3]], c=[[0, 1], [-2, 2], [1, 0]],
          d=[[2, -3], [-1, END], [1, 1]]),
    calls('y = Pad(x, p, , a); y2 = Pad<mode="reflect">(x, p, , a)', (4, 5),
          p=[[1, 2], [0, 0], [3, 1]], a=[[0], [1], [-1]]),
    calls("y, y2 = Split(x, s); y3 = Tile(x, s); y4 = ConstantOfShape(s)", (3, 2),
          s=[[1, 2], [3, 0]]),
    calls('y = Resize(x, , s); y2 = Resize<mode="linear",antialias=1>(x, , s)', (1, 2, 9, 7),
          s=[[1.0, 1.0, 0.4, 0.7], [1.0, 1.0, 2.0, 0.5]]),
    calls("y = Range(a, b, c)", (), a=[0.5, 3.0, 1.0, 0.0], b=[3.0, -1.0, 0.0, 1.0],
          c=[0.75, -1.5, 1.0, 0.04]),
]

ERRORS = [
    ("y = ReduceSum(x, a)", [0, 2], "axis 2 is out of range for rank 2"),
    ("y = ReduceSum(x, a)", [1, -1], "axis -1 is given twice"),
    ("k = Constant<value_ints=[0]>(); u = Unsqueeze(x, k); y = Squeeze(u, a)", [1],
     "cannot squeeze axis 1 of [1, 2, 3]"),
    ("y = Reshape(x, a)", [-1, -1], "cannot reshape [2, 3] to [-1, -1]"),
    ("y = Reshape(x, a)", [4, -1], "cannot reshape [2, 3] to [4, -1]"),
    # The product of these is 6 modulo 2^64.
    ("y = Reshape(x, a)", [2 * 11 * 271 * 439, 7047956753329], "cannot reshape"),
    ("y = Expand(x, a)", [-2, 3], "the shape [-2, 3] has a negative extent"),
    ("y = Slice(x, a, a, a, a)", [0], "a step is 0"),
    ("y = Pad(x, a)", [-2, 0, -1, 0], "cropping leaves -1 on axis 0 of [2, 3]"),
    ("y = Resize(x, , a)", [1.0, float("nan")], "scales must be positive"),
    ("k = Constant<value_int=1>(); y = Range(a, a, k)", [2**61], "a start or a limit that is"),
    ("k = Constant<value_float=1.0>(); y = Range(k, a, k)", [float("nan")],
     "the number of elements is not finite"),
]
# fmt: on


@pytest.mark.parametrize(("nodes", "x", "opset", "lists"), CASES)
def test_one_module_serves_all_values(compile_model, run_module, kind, nodes, x, opset, lists):
    module = None
    for values in zip(*lists.values(), strict=True):
        model, arrays = model_for(nodes, x, opset, dict(zip(lists, values, strict=True)))
        module = module or compile_model(model, f"--device={kind}")
        arrays["x"] = Input(x).make({}, np.random.default_rng(0))
        expected = reference.expected_outputs(model.SerializeToString(), arrays)
        assert reference.worst_error(run_module(module, arrays), expected) <= 1e-4, values


@pytest.mark.parametrize(("nodes", "a", "message"), ERRORS)
def test_bad_values_name_the_node(compile_model, error_of, nodes, a, message):
    model, arrays = model_for(nodes, (2, 3), 21, {"a": a})
    element = "f32" if arrays["a"].dtype.kind == "f" else "i64"
    inputs = ["--input=2x3xf32", f"--input={len(a)}x{element}={' '.join(map(str, a))}"]
    said = error_of("plait-run-module", f"--module={compile_model(model)}", *inputs)
    assert f'node "y" ({model.graph.node[-1].op_type}): {message}' in said


def test_a_range_to_a_quotient_of_extents_must_be_finite(compile_model, error_of):
    nodes = "n = Size(x); f = Cast<to=1>(n); q = Div(f, f); y = Range(zero, q, one)"
    module = compile_model(make_model(nodes, x=("n",), zero=0.0, one=1.0))
    assert "is not finite" in error_of("plait-run-module", f"--module={module}", "--input=0xf32")


def test_known_extents_stay_known_beside_those_that_are_read(run_tool, compile_model):
    model = make_model(
        "s = Concat<axis=0>(k, n); y = Expand(x, s)", x=(), k=[7], n=integers(0, 9, 1)
    )
    shown = run_tool("plait-dump-module", compile_model(model), "--show=signatures").stdout
    assert "7x?xf32" in shown


def test_a_list_may_be_cut_from_another(compile_model, run_module, error_of):
    model = make_model(
        "j = Add(i, one); k = Add(j, one); a = Slice(at, i, j); b = Slice(at, j, k);"
        "y = Slice(x, a, b); s = Slice(at, i, k); y2 = ConstantOfShape(s)",
        x=(6,),
        at=integers(0, 6, "n"),
        i=integers(0, 3, 1),
        one=[1],
    )
    module = compile_model(model)
    x = np.arange(6, dtype=np.float32)
    for i in (1, -3):
        y, y2 = run_module(module, {"x": x, "at": np.array([0, 2, 5, 6]), "i": np.array([i])})
        assert (y.tolist(), y2.shape) == ([2, 3, 4], (2, 5))
    inputs = ["--input=6xf32", "--input=2xi64=0 2", "--input=1xi64=1"]
    said = error_of("plait-run-module", f"--module={module}", *inputs)
    assert 'node "y" (Slice): input 2 has 0 elements, and must have 1' in said
