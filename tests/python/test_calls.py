"""Calls: how inputs are passed and converted, and what comes back."""

import pickle
import sys

import ml_dtypes
import numpy as np
import plait
import pytest
from numpy.testing import assert_array_equal

X = np.arange(6, dtype=np.float32).reshape(3, 2)
BIAS = np.array([10, 20], np.float32)


def identity(element, shape="n"):
    indices = "i" if shape else ""
    return plait.compile(f"""function main {{
      %x = input {element}[{shape}]
      %y = compute {element}[{shape}] ({indices}) %x[{indices}]
      return %y
    }}""")


def test_inputs_go_by_position_by_name_or_in_a_dict(affine):
    for results in (
        affine(X, BIAS),
        affine(X, bias=BIAS),
        affine(bias=BIAS, x=X),
        affine({"bias": BIAS, "x": X}),
        affine["main"](X, BIAS),
    ):
        assert_array_equal(results[0], X + BIAS, strict=True)


def test_results_have_names(affine):
    results = pickle.loads(pickle.dumps(affine(X, BIAS)))
    _, total = results
    assert results["total"] is results.total is total
    with pytest.raises(KeyError, match="there are sum, total"):
        results["other"]


def test_a_result_may_be_named_as_a_method_of_tuples_is():
    model = plait.compile("function main { %count = input i8[] %x = input i8[] return %count, %x }")
    assert model(7, 1).count == 7


@pytest.mark.parametrize(
    ("positional", "named", "fault"),
    [
        ([X], {}, "is missing 'bias'"),
        ([X, BIAS, X], {}, "got 3 inputs"),
        ([X], {"x": X}, "got 'x' twice"),
        ([X], {"bais": BIAS}, "has no input 'bais'"),
    ],
)
def test_a_wrong_list_of_inputs_is_a_type_error(affine, positional, named, fault):
    with pytest.raises(TypeError, match=rf"main\(x, bias\) {fault}"):
        affine(*positional, **named)


def misaligned(array):
    copy = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    copy[...] = array
    return copy


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        X[::-1],
        np.broadcast_to(X[0], (3, 2)),
        np.frombuffer(X.tobytes(), np.float32).reshape(3, 2),
        misaligned(X),
        X.astype(">f4"),
        X.astype(np.float16),
        X.astype(ml_dtypes.bfloat16),
        X.view(np.recarray),
        X[:0],
        X.tolist(),
        memoryview(X),
    ],
)
def test_awkward_arrays_give_the_right_answer(affine, x):
    assert_array_equal(affine(x, BIAS).sum, np.asarray(x, np.float32) + BIAS, strict=True)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X.astype(np.float64), "expected float32, got float64"),
        (X.view(np.int32), "expected float32, got int32"),
        (X.astype(object), "expected float32, got object"),
        (np.ma.masked_equal(X, 1), "a masked array"),
        (None, "expected an array of float32, got NoneType"),
        ("1", "expected an array of float32, got str"),
        ([[1, 2], [3]], "inhomogeneous"),
        ([[1e300, 0]], "does not fit float32"),
    ],
)
def test_what_cannot_be_converted_is_refused(affine, x, message):
    with pytest.raises(TypeError, match=f'input 0 "x": .*{message}'):
        affine(x, BIAS)


def test_a_wrong_shape_is_a_value_error(affine):
    with pytest.raises(ValueError, match=r'input 0 "x": expected \?x2xf32, got 2x3xf32'):
        affine(X.T, BIAS)


def test_scalars_take_the_type_that_they_fit():
    byte = identity("ui8", "")
    assert_array_equal(byte(255), np.array(255, np.uint8), strict=True)
    assert byte(np.uint8(7)) == 7
    for bad in (256, -1, 1.5, 2**70, np.int64(1)):
        with pytest.raises(plait.InputTypeError):
            byte(bad)


def test_bfloat16():
    x = np.array([1.5, -2, 3e38], ml_dtypes.bfloat16)
    assert_array_equal(identity("bf16")(x[::-1]), x[::-1], strict=True)


def test_a_result_is_the_callers_own():
    model = plait.compile("function main {\n %x = input f32[n]\n return %x\n}")
    x = BIAS.copy()
    first, second = model(x), model(x)
    del model
    first += 1
    assert_array_equal([x, second, first - 1], [BIAS] * 3)


def test_the_same_memory_may_come_back_changed(affine):
    x = X.copy()
    for rows in (3, 3, 2, 0, 3):
        x += 1
        assert_array_equal(affine(x[:rows], BIAS).sum, x[:rows] + BIAS, strict=True)
    with pytest.raises(plait.InvalidArgumentError):
        affine(x.reshape(2, 3), BIAS)


def test_integers_widen_only_if_all_values_fit():
    short = identity("i16")
    for dtype in (np.bool_, np.uint8, np.int8, ml_dtypes.int4):
        assert_array_equal(short(np.ones(1, dtype)), np.int16([1]), strict=True)
    for dtype in (np.uint16, np.int32):
        with pytest.raises(plait.InputTypeError):
            short(np.ones(1, dtype))


def test_inputs_are_let_go_of(affine):
    x = X.copy()
    count = sys.getrefcount(x)
    affine(x, BIAS)
    with pytest.raises(plait.InvalidArgumentError):
        affine(x, x)
    assert sys.getrefcount(x) == count
