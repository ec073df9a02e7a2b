"""Sub-byte and 8-bit float types, from a model's file to the tools' files."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.onnx.graphs import Input, make_model, weights

TYPES = [helper.tensor_dtype_to_np_dtype(code) for code in range(17, 29)]


def every_element(dtype):
    """Each bit pattern, in an odd number of elements."""
    limits = ml_dtypes.iinfo if "int" in dtype.name else ml_dtypes.finfo
    return (np.arange(7 * 37) % 2 ** limits(dtype).bits).astype("uint8").view(dtype).reshape(7, 37)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_elements_survive_every_file(compile_model, run_tool, tmp_path, dtype):
    x = every_element(dtype)
    code = helper.np_dtype_to_tensor_dtype(dtype)
    model = make_model(
        "y = Transpose(a); y2 = Identity(b); y3 = Cast<to=1>(c); y4 = Cast<to=1>(d)",
        28,
        a=Input(x.shape, dtype),
        b=Input(x.shape, dtype),
        c=x,
    )
    # As a list of integers, which is ONNX's other way to store them.
    is_finite = np.isfinite(x.astype("float32"))
    listed = helper.make_tensor("d", code, [is_finite.sum()], x[is_finite])
    model.graph.initializer.append(listed)
    onnx.save_tensor(numpy_helper.from_array(x), tmp_path / "a.pb")
    np.save(tmp_path / "b.npy", x)
    run = ("plait-run-module", f"--module={compile_model(model)}")
    inputs = ("--input=@a.pb", "--input=@b.npy")
    outputs = [f"--output=@{name}" for name in ("y.npy", "y2.pb", "y3.npy", "y4.npy")]
    run_tool(*run, *inputs, *outputs, cwd=tmp_path)

    assert np.load(tmp_path / "y.npy").tobytes() == x.T.tobytes()
    assert numpy_helper.to_array(onnx.load_tensor(tmp_path / "y2.pb")).tobytes() == x.tobytes()
    np.testing.assert_array_equal(np.load(tmp_path / "y3.npy"), x.astype("float32"))
    expected = numpy_helper.to_array(listed).astype("float32")
    np.testing.assert_array_equal(np.load(tmp_path / "y4.npy"), expected)

    printed = run_tool(*run, *inputs, cwd=tmp_path).stdout.split("result[1]: ")[1].splitlines()[0]
    run_tool(*run, inputs[0], f"--input={printed}", *outputs, cwd=tmp_path)
    assert numpy_helper.to_array(onnx.load_tensor(tmp_path / "y2.pb")).tobytes() == x.tobytes()


def test_casts_round_as_the_reference_does(compile_model, run_module, kind):
    x = np.float32(np.arange(-2048, 2049) / 16)
    x = np.concatenate([x, x * 2.0**-9, x * 2.0**9, np.float32([np.inf, -np.inf, np.nan])])
    casts = [f"to={code},saturate={saturate}" for code in range(17, 21) for saturate in (0, 1)]
    casts += [f'to=24,saturate=0,round_mode="{mode}"' for mode in ("up", "down", "nearest")]
    nodes = (f"c{n} = Cast<{cast}>(x); y{n} = Cast<to=11>(c{n})" for n, cast in enumerate(casts))
    model = make_model(";".join(nodes), 28, x=x.shape)
    actual = run_module(compile_model(model, f"--device={kind}"), {"x": x})
    for cast, y, expected in zip(
        casts, actual, ReferenceEvaluator(model).run(None, {"x": x}), strict=True
    ):
        is_normal = ~(np.abs(expected) < np.finfo("float32").tiny) | (expected == 0)
        np.testing.assert_array_equal(y[is_normal], expected[is_normal], cast)


def test_packed_weights_stay_packed(check, compile_model):
    steps = np.random.default_rng(0).integers(-8, 8, (1024, 1024)).astype(ml_dtypes.int4)
    values = {"x": ("m", 1024), "q": steps, "s": weights(8, 1024)}
    nodes = "w = DequantizeLinear<axis=0,block_size=128>(q, s); y = MatMul(x, w)"
    check(nodes, extents=[{"m": 3}], **values)
    assert compile_model(make_model(nodes, **values)).stat().st_size < 0.7 * steps.size


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("i4=8", "8 is out of range for i4"),
        ("f4E2M1FN=nan", "nan is out of range for f4E2M1FN"),
        ("f8E4M3FN=500", "500 is out of range for f8E4M3FN"),
        ("f8E8M0FNU=-2", "-2 is out of range for f8E8M0FNU"),
    ],
)
def test_values_out_of_range_are_refused(compile_model, error_of, value, message):
    module = compile_model(make_model("y = Identity(x)", x=()))
    assert message in error_of("plait-run-module", f"--module={module}", f"--input={value}")


def test_arithmetic_is_refused(error_of, tmp_path):
    onnx.save(make_model("y = Add(x, x)", x=Input((2,), ml_dtypes.int4)), tmp_path / "m.onnx")
    message = error_of("plait-compile", tmp_path / "m.onnx", "-o", tmp_path / "m.plait")
    assert message.endswith('node "y" (Add): add does not take i4')
