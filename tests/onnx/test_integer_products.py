"""Products of bytes are exact on every device and instruction set, and their weights stay bytes."""

import platform

import numpy as np
import pytest

from benchmarks import reference, tools
from tests.onnx.graphs import inputs_among, integers, make_model

X86 = ["x86-64-v2", "x86-64-v3", "x86-64-v3-vnni", "x86-64-v4", "x86-64-v4-vnni", "portable"]
SIZES = ({"n": 1, "m": 1}, {"n": 13, "m": 6}, {"n": 0, "m": 3}, {"n": 70, "m": 9})


def steps(dtype, *shape):
    limits = np.iinfo(dtype)
    return integers(limits.min, limits.max + 1, *shape, dtype=dtype)


def constant(dtype, *shape):
    return steps(dtype, *shape).make({}, np.random.default_rng(1))


def as_floats(nodes, values, arrays):
    """ONNX Runtime's own products of bytes saturate on some CPUs. These sums are exact in f32."""
    everything = {name: np.asarray(value) for name, value in (values | arrays).items()}
    x, w = (everything[name].astype(np.float64) for name in "xw")
    p, q = everything.get("p", 0), everything.get("q", np.zeros(1))
    if nodes.startswith("y = MatMulInteger"):
        return ((x - p) @ (w - q)).astype(np.int32)
    centred = {"x": x - p, "w": w - q.reshape(-1, 1, 1, 1)}
    convolution = nodes.replace("Integer", "").partition("(")[0] + "(x, w)"
    model = make_model(convolution, x=x.shape, w=w.shape).SerializeToString()
    floats = {name: array.astype(np.float32) for name, array in centred.items()}
    return reference.expected_outputs(model, floats)[0].astype(np.int32)


def case(nodes, **values):
    return nodes, values


PADDED = "y = ConvInteger<pads=[1,2,0,1], strides=[1,2]"
# fmt: off
CASES = {
    "weights": case("y = MatMulInteger(x, w, p)", x=steps("uint8", "n", 64),
                    w=constant("int8", 64, 70), p=steps("uint8")),
    "odd-and-deep": case("y = MatMulInteger(x, w, p, q)", x=steps("int8", 2, "n", 3203),
                         w=constant("uint8", 3203, 19), p=np.int8(-7), q=constant("uint8", 19)),
    "dynamic": case("y = MatMulInteger(x, w, p, q)", x=steps("uint8", 2, "n", "m"),
                    w=steps("uint8", 2, "m", 33), p=steps("uint8"), q=steps("uint8")),
    "extremes": case("y = MatMulInteger(x, w)", x=integers(255, 256, "n", 4100, dtype="uint8"),
                     w=np.tile(np.int8([-128, 127]), (4100, 9))),
    "image": case(PADDED + ">(x, w, p)", x=steps("uint8", 2, 3, 5, "m"),
                  w=constant("int8", 20, 3, 3, 3), p=np.uint8(201)),
    "groups": case(PADDED + ", group=2>(x, w, p, q)", x=steps("int8", "n", 16, 4, 5),
                   w=constant("int8", 34, 8, 3, 3), p=steps("int8"), q=constant("int8", 34)),
    "odd-groups": case(PADDED + ", group=3>(x, w, p)", x=steps("uint8", 1, 15, 4, 5),
                       w=constant("uint8", 18, 5, 3, 3), p=np.uint8(9)),
    "depthwise": case(PADDED + ", group=21>(x, w, p, q)", x=steps("uint8", 1, 21, 6, "m"),
                      w=constant("uint8", 21, 1, 3, 3), p=np.uint8(77), q=np.uint8(130)),
}
# fmt: on


@pytest.fixture(scope="module")
def expect_exact(compile_model, run_module):
    def run(name, device):
        nodes, values = CASES[name]
        module = compile_model(make_model(nodes, **values), f"--device={device}")
        random = np.random.default_rng(0)
        for sizes in SIZES:
            arrays = {n: value.make(sizes, random) for n, value in inputs_among(values).items()}
            try:
                (actual,) = run_module(module, arrays)
            except tools.CommandError as error:
                if "this CPU lacks" not in str(error):
                    raise
                pytest.skip(str(error))
            np.testing.assert_array_equal(actual, as_floats(nodes, values, arrays), strict=True)

    return run


@pytest.mark.parametrize("name", CASES)
def test_sums_are_exact(expect_exact, kind, name):
    expect_exact(name, kind)


@pytest.mark.parametrize("name", ["weights", "image"])
def test_a_gpu_reads_weights_that_are_packed_for_a_cpu(expect_exact, kind, name):
    expect_exact(name, "cpu" if kind == "cpu" else f"{kind}+cpu")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 CPU")
@pytest.mark.parametrize("arch", X86)
@pytest.mark.parametrize("name", ["odd-and-deep", "extremes"])
def test_no_instruction_set_saturates(expect_exact, arch, name):
    expect_exact(name, f"cpu,arch={arch}")


QDQ = "a = DequantizeLinear(x, s, p); b = DequantizeLinear<axis={}>(w, t); y = {}(a, b)"


@pytest.mark.parametrize(
    ("axis", "node", "x", "w", "in_bytes"),
    [
        (1, "MatMul", ("n", 256), (256, 320), True),
        (0, "Gemm<transB=1>", ("n", 256), (320, 256), True),
        (0, "Conv<pads=[1,1,1,1]>", (1, 128, 5, 4), (64, 128, 3, 3), True),
        (0, "MatMul", ("n", 256), (256, 320), False),
    ],
)
def test_dequantised_operands_stay_bytes(compile_model, run_module, axis, node, x, w, in_bytes):
    values = {"x": steps("int8", *x), "w": constant("int8", *w), "s": 0.02, "p": np.int8(-3)}
    model = make_model(QDQ.format(axis, node), t=np.linspace(0.1, 1, w[axis], dtype="f"), **values)
    module = compile_model(model, "--device=cpu,arch=host+x86-64-v2")
    arrays = {"x": values["x"].make({"n": 7}, np.random.default_rng(0))}
    expected = reference.expected_outputs(model.SerializeToString(), arrays)
    assert reference.worst_error(run_module(module, arrays), expected) < 1e-5
    assert (module.stat().st_size < 2 * np.prod(w)) == in_bytes


def test_extensions_are_needed_only_where_they_are_used(run_tool, compile_model):
    nodes, values = CASES["weights"]
    model = compile_model(make_model(nodes, **values)).with_suffix(".onnx")
    said = run_tool("plait-compile", model, "--device=cpu,arch=portable", "-o", "/dev/null").stderr
    faster = "x86-64-v3 or x86-64-v3-vnni or x86-64-v4 or x86-64-v4-vnni"
    assert said == f"CPU code for device0 needs x86-64-v2, and is faster with {faster}\n"

    floats = compile_model(make_model("y = MatMul(x, x)", x=(64, 64)))
    assert "vnni" not in run_tool("plait-dump-module", floats).stdout
