"""One module with code for several processors. qemu stands in for the older ones."""

import platform
import re

import numpy as np
import pytest

from benchmarks import reference, tools
from tests.onnx.graphs import inputs_among, make_model, weights

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the levels are x86-64's")

# Whole panels and ragged ones, a depth of several blocks, padding, and panels packed at run time.
NODES = """y = MatMul(x, w); y2 = Conv<pads=[1, 1, 1, 1]>(image, filters); t = Transpose(x);
    scores = MatMul(x, t); shares = Softmax(scores); y3 = MatMul(shares, x)"""
VALUES = {
    "x": ("n", 410),
    "w": weights(410, 150),
    "image": (1, 32, 12, 12),
    "filters": weights(40, 32, 3, 3),
}


@pytest.fixture(scope="module")
def model():
    return make_model(NODES, **VALUES)


@pytest.fixture(scope="module")
def portable(compile_model, model):
    return compile_model(model, "--device=cpu,arch=portable")


def run_as(processor, module, inputs):
    emulator = ["qemu-x86_64", "-cpu", processor] if processor else []
    command = [*emulator, tools.tool_path("plait-run-module"), f"--module={module}"]
    return tools.run_on(command, inputs)[0]


@pytest.mark.parametrize("rows", [7, 26])  # Tiles of 5 and 6 rows leave one or two.
@pytest.mark.unsanitized("qemu cannot map a sanitizer's shadow memory")
def test_each_processor_gets_a_right_variant_and_the_best(model, portable, rows):
    random = np.random.default_rng(0)
    inputs = {name: value.make({"n": rows}, random) for name, value in inputs_among(VALUES).items()}
    expected = reference.expected_outputs(model.SerializeToString(), inputs)
    results = {name: run_as(name, portable, inputs) for name in ("Nehalem", "Haswell", None)}
    for name, actual in results.items():
        assert reference.worst_error(actual, expected) <= reference.TOLERANCE, name
    # x86-64-v2 would run there too, but only v3 has fused multiply-adds.
    assert not np.array_equal(results["Haswell"][0], results["Nehalem"][0])


def test_the_weights_are_stored_once(run_tool, compile_model, model, portable):
    def weights_in(module):
        shown = run_tool("plait-dump-module", module, "--show=bytecode").stdout
        return re.findall(r"segment #constants\S* (\d+)", shown)

    widest = weights_in(compile_model(model, "--device=cpu,arch=x86-64-v4"))
    assert widest
    assert weights_in(portable) == widest


@pytest.mark.parametrize(
    ("arch", "needs"),
    [
        ("x86-64-v3", "x86-64-v3"),
        ("portable", "x86-64-v2, and is faster with x86-64-v3 or x86-64-v4"),
        ("x86-64-v4+aarch64", "aarch64 or x86-64-v4"),
    ],
)
def test_the_compiler_says_what_is_needed(run_tool, affine_onnx, arch, needs):
    flags = (f"--device=cpu,arch={arch}", "-o", "/dev/null")
    said = run_tool("plait-compile", affine_onnx, *flags).stderr
    assert said == f"CPU code for device0 needs {needs}\n"


@pytest.mark.unsanitized("qemu cannot map a sanitizer's shadow memory")
def test_a_processor_that_runs_no_variant_is_told_the_least_that_it_lacks(compile_model, model):
    module = compile_model(model, "--device=cpu,arch=x86-64-v3+aarch64+x86-64-v4")
    with pytest.raises(tools.CommandError, match=r"for aarch64.*; this CPU lacks avx,") as error:
        run_as("Nehalem", module, {})
    assert "avx512" not in str(error.value)
