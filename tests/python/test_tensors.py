"""Tensors that stay on devices, DLPack, and results in the caller's memory."""

import sys

import ml_dtypes
import numpy as np
import plait
import pytest
from numpy.testing import assert_array_equal

X = np.arange(6, dtype=np.float32).reshape(3, 2)
BIAS = np.array([10, 20], np.float32)


class Foreign:
    """Another library's tensor, which has DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldForeign(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("wrap", [Foreign, OldForeign])
@pytest.mark.parametrize("x", [X, X[::-1], X.astype(np.float16), X[:0]])
def test_dlpack_inputs(affine, wrap, x):
    count = sys.getrefcount(x)
    assert_array_equal(affine(wrap(x), BIAS).sum, x + BIAS)
    assert sys.getrefcount(x) == count


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
def test_a_dlpack_input_of_another_type_is_refused(affine, dtype):
    with pytest.raises(TypeError, match='input 0 "x"'):
        affine(Foreign(X.astype(dtype)), BIAS)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_inputs_are_not_copied(compiled, wrap):
    """The host function runs after the input has been passed, and before it is read."""
    x = np.array([1])
    module = plait.compile("""imported function meddle {
      %y = result i64[]
      return %y
    }
    function main {
      %x = input i64[1]
      call meddle()
      %y = result i64[]
      %z = compute i64[] () %x[0] + %y[]
      return %z
    }""")
    context = plait.Context(module, host_functions={"meddle": lambda: x.fill(5) or 100})
    assert context(wrap(x)) == 105


def test_results_stay_on_their_device_and_feed_the_next_call(programs, kind):
    module = plait.compile(programs["affine"], device=kind + ",memory=private" * (kind == "cpu"))
    step = module.main.options(keep_on_device=True)
    x, bias = X, module.context.tensor(BIAS)
    for _ in range(3):
        x = step(x, bias).sum
    assert (repr(x), x.shape, x.dtype) == ("<plait.Tensor float32[3, 2]>", (3, 2), np.float32)
    assert x.__dlpack_device__() == (2 if kind == "cuda" else 1, 0)
    assert_array_equal(module(Foreign(x), BIAS).sum, X + 4 * BIAS)
    del module, step
    assert_array_equal(x, X + 3 * BIAS)


def test_a_result_is_shared_by_dlpack(affine):
    tensor = affine.main.options(keep_on_device=True)(X, BIAS).sum
    shared = np.from_dlpack(tensor)
    assert np.shares_memory(shared, tensor.numpy())
    assert not np.shares_memory(shared, np.array(tensor))
    with pytest.raises(ValueError, match="without a copy"):
        tensor.__array__(np.float64, copy=False)
    tensor.__dlpack__()  # A capsule that nobody takes frees what it holds.
    del tensor
    assert_array_equal(shared, X + BIAS)


def test_results_go_where_the_caller_says(affine):
    out = np.zeros(3, np.float32)
    for destination in (out, Foreign(out)):
        out.fill(0)
        results = affine.main.options(out={"total": destination})(X, BIAS)
        assert_array_equal(out, (X + BIAS).sum(1))
        assert np.shares_memory(results.total, out)
    for bad in (out[::2], out.astype(np.float64), np.broadcast_to(out, 3)):
        with pytest.raises(TypeError, match="writable, aligned, C-contiguous array of float32"):
            affine.main.options(out={"total": bad})
    with pytest.raises(ValueError, match="keys among: sum, total"):
        affine.main.options(out=out)
    with pytest.raises(ValueError, match="total"):
        affine.main.options(out={"total": out[:2]})(X, BIAS)


def test_pytorch_tensors(affine):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    x = torch.tensor(X, requires_grad=True)
    assert_array_equal(affine(x.T.contiguous().T, torch.tensor(BIAS)).sum, X + BIAS)
    assert_array_equal(affine(torch.complex(x, x).conj().imag, BIAS).sum, BIAS - X)
    tensor = affine.context.tensor(x.bfloat16())
    assert tensor.dtype == ml_dtypes.bfloat16
    assert torch.equal(torch.from_dlpack(tensor), x.bfloat16())
