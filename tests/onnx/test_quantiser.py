"""Small models as ONNX Runtime's quantiser writes them, in each of its forms."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from benchmarks import reference
from tests.onnx.graphs import make_model, weights

# The mean of an even number of steps is often a tie, which the order of the sum would decide.
NETWORK = (
    "c = Conv<pads=[1,1,1,1]>(x, w, b); r = Relu(c); d = Conv<group=8,pads=[1,1,1,1]>(r, v);"
    "s = Sigmoid(d); m = Mul(s, d); a = Add(m, r); p = MaxPool<kernel_shape=[3,3]>(a);"
    "q = AveragePool<kernel_shape=[3,3]>(a); j = Concat<axis=1>(p, q); l = LeakyRelu(j);"
    "g = GlobalAveragePool(l); f = Flatten(g); h = Gemm(f, u, e); y = MatMul(h, t);"
    "y2 = Softmax(y)"
)
WEIGHTS = {
    "w": weights(8, 3, 3, 3) / 5,
    "b": weights(8),
    "v": weights(8, 1, 3, 3) / 3,
    "u": weights(16, 32) / 4,
    "e": weights(32),
    "t": weights(32, 10) / 16,
}
INPUTS = {"x": weights(2, 3, 6, 6)[::-1].copy()}


def static(**options):
    def quantise(source, target):
        batches = iter([INPUTS, None])
        reader = SimpleNamespace(get_next=lambda: next(batches))
        quantization.quantize_static(source, target, reader, **options)

    return quantise


QUANTISERS = {
    "qdq": static(per_channel=True),
    "qdq-4-bit": static(weight_type=QuantType.QInt4, activation_type=QuantType.QUInt16),
    "operators": static(
        quant_format=QuantFormat.QOperator, activation_type=QuantType.QUInt8, per_channel=True
    ),
    "dynamic": quantization.quantize_dynamic,
}


@pytest.mark.parametrize("form", QUANTISERS)
def test_matches_onnx_runtime(compile_model, run_module, kind, tmp_path, form):
    model = make_model(NETWORK, x=("n", 3, 6, 6), **WEIGHTS)
    onnx.save(onnx.shape_inference.infer_shapes(model), tmp_path / "real.onnx")
    path = tmp_path / "quantised.onnx"
    QUANTISERS[form](tmp_path / "real.onnx", path)
    expected = reference.expected_outputs(path, INPUTS)
    unquantised = reference.expected_outputs(tmp_path / "real.onnx", INPUTS)
    assert not np.array_equal(expected[0], unquantised[0])
    actual = run_module(compile_model(path, f"--device={kind}"), INPUTS)
    assert reference.worst_error(actual, expected) <= reference.TOLERANCE
