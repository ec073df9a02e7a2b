"""DFT against NumPy, since ONNX Runtime's has errors of 1e-4 at these lengths."""

import numpy as np
import pytest

from benchmarks import reference
from tests.onnx.graphs import make_model, weights


def error_of_spectrum(actual, expected):
    parts = [expected.real, expected.imag] if np.iscomplexobj(expected) else [expected]
    return reference.relative_error(actual, np.stack(parts, -1).astype(np.float32))


def test_real_signal_there_and_back(compile_model, run_module, kind):
    nodes = "y = DFT<onesided=1>(x, k); y2 = DFT<inverse=1,onesided=1>(y)"
    module = compile_model(make_model(nodes, x=("n", 390, 1), k=400), f"--device={kind}")
    x = weights(3, 390, 1)
    spectrum, signal = run_module(module, {"x": x})
    assert error_of_spectrum(spectrum, np.fft.rfft(np.float64(x[..., 0]), 400)) < 2e-6
    assert error_of_spectrum(signal, np.pad(x[..., 0], [(0, 0), (0, 10)])) < 2e-6


@pytest.mark.parametrize(("extent", "lengths"), [("m", [1, 19, 129, 70001]), (263, [263])])
def test_lengths_without_known_factors(compile_model, run_module, extent, lengths):
    module = compile_model(make_model("y = DFT<axis=1>(x)", 17, x=(1, extent, 3, 2)))
    for length in lengths:
        x = weights(1, length, 3, 2)
        [y] = run_module(module, {"x": x})
        assert error_of_spectrum(y, np.fft.fft(np.float64(x) @ [1, 1j], axis=1)) < 2e-6
