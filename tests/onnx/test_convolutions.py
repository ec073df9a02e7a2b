"""Convolutions and norms that are large enough for the forms that only speed calls for."""

import numpy as np
import pytest

from benchmarks import reference
from tests.onnx.graphs import inputs_among, make_model, weights

SAME = "Conv<pads=[1,1,1,1]>"
GROUP_NORM = "GroupNormalization<num_groups=16>"


def filters(*shape):
    return weights(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))


@pytest.fixture(scope="module")
def compare(compile_model, run_module, run_tool):
    """Must match ONNX Runtime at each of `sizes`. Gives the module's partitions as text."""

    def run(nodes, *flags, sizes=({},), **values):
        model = make_model(nodes, **values)
        module = compile_model(model, *flags)
        for extents in sizes:
            random = np.random.default_rng(0)
            arrays = {n: value.make(extents, random) for n, value in inputs_among(values).items()}
            expected = reference.expected_outputs(model.SerializeToString(), arrays)
            assert reference.worst_error(run_module(module, arrays), expected) < 2e-5, extents
        return run_tool("plait-dump-module", module, "--show=partitions").stdout

    return run


@pytest.mark.parametrize("arch", ["host", "x86-64-v2"])
@pytest.mark.parametrize(
    ("shape", "features"),
    [((1, 64, 56, 56), 64), ((2, 70, 37, 21), 50), ((1, 256, 14, 13), 256), ((40, 96, 3, 5), 96)],
)
def test_winograd_chains_match(compare, arch, shape, features):
    nodes = f"a = {SAME}(x, w, b); r = Relu(a); c = {SAME}(r, v); y = Add(c, r)"
    values = {"w": filters(features, shape[1], 3, 3), "v": filters(features, features, 3, 3)}
    steps = compare(nodes, f"--device=cpu,arch={arch}", x=shape, b=weights(features), **values)
    assert steps.count("Winograd tiles") == 2


@pytest.mark.parametrize("pads", ["0,0,0,0", "2,0,1,3"])
def test_winograd_matches_at_dynamic_sizes(compare, pads):
    nodes = f"a = Conv<pads=[{pads}]>(x, w); y = MaxPool<kernel_shape=[1,1], strides=[2,1]>(a)"
    sizes = [{"n": 1, "h": 3, "k": 3}, {"n": 2, "h": 18, "k": 7}, {"n": 0, "h": 5, "k": 4}]
    assert "Winograd" in compare(nodes, sizes=sizes, x=("n", 64, "h", "k"), w=filters(64, 64, 3, 3))


def test_winograd_matches_in_one_dimension_and_after_upsampling(compare):
    assert "Winograd" in compare("y = Conv(x, w)", x=(1, 256, 1001), w=filters(256, 256, 3))
    nodes = f'u = Resize<mode="nearest">(x, , s); y = {SAME}(u, w)'
    values = {"s": [1.0, 1.0, 2.0, 2.0], "w": filters(64, 64, 3, 3)}
    assert "Winograd" in compare(nodes, x=(1, 64, 20, 19), **values)


@pytest.mark.parametrize(
    ("node", "flag"),
    [
        (SAME, "--no-winograd"),
        (SAME, "--device=cpu,budget=1GiB"),
        ("Conv<strides=[2,1]>", "--device=cpu"),
        ("Conv<dilations=[1,2]>", "--device=cpu"),
    ],
)
def test_other_convolutions_stay_direct(compare, node, flag):
    steps = compare(f"y = {node}(x, w)", flag, x=(1, 64, 40, 40), w=filters(64, 64, 3, 3))
    assert "Winograd" not in steps


@pytest.mark.parametrize("shape", [(2, 64, 33, 35), ("n", 64, "h", "k")])
@pytest.mark.parametrize("norm", [GROUP_NORM, "InstanceNormalization"])
def test_norms_between_convolutions_match(compare, kind, shape, norm):
    nodes = f"a = Conv(x, w); g = {norm}(a, s, b); y = {SAME}(g, v)"
    values = {"w": filters(64, 64, 1, 1), "v": filters(3, 64, 3, 3), "s": weights(64)}
    sizes = [{"n": 2, "h": 9, "k": 15}, {"n": 1, "h": 1, "k": 2}]
    compare(nodes, f"--device={kind}", sizes=sizes, x=shape, b=weights(64), **values)
