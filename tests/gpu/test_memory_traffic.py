"""How well kernels use memory, by the counts of the emulated card."""

import json
import os

import numpy as np
import pytest

from tests.onnx.graphs import inputs_among, make_model, weights

pytestmark = pytest.mark.skipif(
    bool(os.environ.get("PLAIT_REAL_CUDA")), reason="only the emulator counts"
)

MATMUL = ("y = MatMul(a, b)", {"a": (512, 512), "b": (512, 512)})
DYNAMIC_MATMUL = ("y = MatMul(a, b)", {"a": ("n", "n"), "b": ("n", "n")})
CONVOLUTION = (
    "y = Conv<pads=[1,1,1,1]>(x, w, b)",
    {"x": (1, 128, 28, 28), "w": weights(128, 128, 3, 3), "b": weights(128)},
)
ATTENTION = (
    "t = Transpose<perm=[0,2,1]>(k); s = MatMul(q, t); b = Add(s, mask); p = Softmax(b);"
    "y = MatMul(p, v)",
    {"q": (2, 256, 64), "k": (2, 256, 64), "v": (2, 256, 64), "mask": (256,)},
)
KERNELS = {
    "matmul": MATMUL,
    "matmul of dynamic shape": DYNAMIC_MATMUL,
    "matmul by weights": ("y = Gemm<transB=1>(a, w)", {"a": (40, 256), "w": weights(192, 256)}),
    "matrix by vector": ("y = MatMul(a, w)", {"a": (1, 1024), "w": weights(1024, 512)}),
    "convolution": CONVOLUTION,
    "attention": ATTENTION,
    "elementwise": ("s = Add(a, b); y = Tanh(s)", {"a": (256, 512), "b": (512,)}),
    "elementwise of odd length": ("y = Mul(a, b)", {"a": (199_993,), "b": (199_993,)}),
    "transpose": ("y = Transpose(x)", {"x": (320, 520)}),
    "sum of rows": ("y = ReduceSum(x, axis)", {"x": (256, 1000), "axis": [1]}),
    "sum of columns": ("y = ReduceSum(x, axis)", {"x": (1000, 256), "axis": [0]}),
    "sum of all": ("y = ReduceSum(x)", {"x": (1_000_003,)}),
    "softmax": ("y = Softmax(x)", {"x": (64, 1000)}),
    "layer norm": ("y = LayerNormalization(x, g)", {"x": (64, 768), "g": weights(768)}),
}


@pytest.fixture
def counters_of(compile_model, run_module, device_flags, monkeypatch, tmp_path):
    """Gives the counters of each kernel that runs, but for the driver's own."""

    def run(nodes, values):
        file = tmp_path / "counters.jsonl"
        monkeypatch.setenv("PLAIT_EMULATED_CUDA_COUNTERS", str(file))
        module = compile_model(make_model(nodes, **values), *device_flags("cuda"))
        random = np.random.default_rng(0)
        run_module(
            module, {n: value.make({"n": 512}, random) for n, value in inputs_among(values).items()}
        )
        lines = map(json.loads, file.read_text().splitlines())
        return [line for line in lines if not line["kernel"].startswith("plait_")]

    return run


def total(kernels, name):
    return sum(kernel[name] for kernel in kernels)


def traffic(kernels, name, directions=("global_loads", "global_stores")):
    return sum(kernel[direction][name] for kernel in kernels for direction in directions)


@pytest.mark.parametrize("name", KERNELS)
def test_accesses_are_coalesced_and_free_of_bank_conflicts(counters_of, name):
    kernels = counters_of(*KERNELS[name])
    used = traffic(kernels, "bytes_requested")
    moved = traffic(kernels, "bytes_moved")
    print(f"{name}: {used / moved:.1%} of the bytes moved are used")
    assert used / moved >= 0.9
    assert total(kernels, "bank_conflicts") == 0


@pytest.mark.parametrize(
    "case", [MATMUL, DYNAMIC_MATMUL, CONVOLUTION], ids=["matmul", "dynamic", "convolution"]
)
def test_contractions_reuse_what_they_load(counters_of, case):
    kernels = counters_of(*case)
    per_byte = total(kernels, "flops") / traffic(kernels, "bytes_moved", ["global_loads"])
    per_word = total(kernels, "fmas") / total(kernels, "shared_words_read")
    print(f"{per_byte:.1f} FLOP per global byte, {per_word:.2f} FMAs per shared word")
    assert per_byte >= 16
    assert per_word >= 4


@pytest.mark.parametrize("name", ["softmax", "layer norm"])
def test_normalisations_are_one_kernel(counters_of, name):
    assert total(counters_of(*KERNELS[name]), "launches") == 1


def test_attention_stores_only_its_result(counters_of):
    kernels = counters_of(*ATTENTION)
    per_byte = total(kernels, "flops") / traffic(kernels, "bytes_moved", ["global_loads"])
    per_word = total(kernels, "fmas") / total(kernels, "shared_words_read")
    print(f"{per_byte:.1f} FLOP per global byte, {per_word:.2f} FMAs per shared word")
    assert total(kernels, "launches") == 1
    assert traffic(kernels, "bytes_moved", ["global_stores"]) == 2 * 256 * 64 * 4
    assert per_byte >= 16


def test_twin_products_share_their_launches(counters_of):
    values = {"x": (40, 128), "a": weights(128, 96), "b": 2 * weights(128, 96)}
    kernels = counters_of("y = MatMul(x, a); y2 = MatMul(x, b)", values)
    assert total(kernels, "launches") == 1
