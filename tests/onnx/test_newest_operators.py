"""Operators that ONNX Runtime does not have yet, against ONNX's reference evaluator."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from benchmarks import reference
from tests.onnx.graphs import Input, inputs_among, integers, make_model

# Elements and bytes in a block.
GGUF_FORMATS = {
    "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34),
    "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144),
    "q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292), "iq4_nl": (32, 18),
    "iq4_xs": (256, 136), "tq2_0": (256, 66), "mxfp4": (32, 17),
}  # fmt: skip


@pytest.fixture(scope="module")
def check(compile_model, run_module):
    def run(kind, nodes, extents=({},), **values):
        model = make_model(nodes, 29, **values)
        module = compile_model(model, f"--device={kind}")
        random = np.random.default_rng(0)
        for sizes in extents:
            arrays = {name: x.make(sizes, random) for name, x in inputs_among(values).items()}
            with np.errstate(all="ignore"):
                expected = ReferenceEvaluator(model).run(None, arrays)
            assert reference.worst_error(run_module(module, arrays), expected) <= 1e-5, sizes

    return run


def test_gguf_formats(check):
    nodes = (
        f'y_{name} = DequantizePacked<format="gguf:{name}",shape=[3,{2 * elements}]>({name})'
        for name, (elements, _) in GGUF_FORMATS.items()
    )
    blocks = {n: integers(0, 256, 6 * size, dtype="uint8") for n, (_, size) in GGUF_FORMATS.items()}
    check("cpu", ";".join(nodes), **blocks)


@pytest.mark.parametrize("digits", ["bits=3", "radix=5,group_size=27"])
def test_pack_and_unpack(check, kind, digits):
    nodes = (
        f"y = Pack<axis=0,{digits}>(x); y2 = Pack<axis=0,output_type=12,{digits}>(x);"
        f"s = Shape(x); n = Gather(s, zero); y3 = Unpack<axis=0,{digits}>(y, n);"
        f"y4 = Unpack<axis=0,{digits}>(y2, n)"
    )
    extents = [{"n": n} for n in (100, 1, 0)]
    check(kind, nodes, extents, x=integers(0, 5, "n", 3, dtype="uint8"), zero=0)


def test_linear_attention(check, kind):
    nodes = "y, y2, y3 = LinearAttention<q_num_heads=4,kv_num_heads=2>(q, k, v, s, g, b)"
    values = {"q": (2, "n", 20), "k": Input((2, "n", 10), low=-0.5, high=0.5), "v": (2, "n", 6)}
    gates = {"g": Input((2, "n", 10), high=0), "b": Input((2, "n", 1), low=0, high=1)}
    check(kind, nodes, [{"n": n} for n in (9, 1, 0)], s=(2, 2, 5, 3), **values, **gates)


def test_log_cum_sum_exp(check, kind):
    extents = [{"n": n} for n in (5000, 1, 0)]
    check(kind, "y = LogCumSumExp<axis=1>(x)", extents, x=Input((2, "n"), low=-500, high=500))
