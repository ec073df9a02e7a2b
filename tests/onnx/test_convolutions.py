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
    nodes = f"a = Conv<pads=[{pads}]>(x, w); y = MaxPool<kernel_shape=[2,1], pads=[1,0,0,0]>(a)"
    sizes = [{"n": 1, "h": 3, "k": 3}, {"n": 2, "h": 18, "k": 7}, {"n": 0, "h": 5, "k": 4}]
    assert "Winograd" in compare(nodes, sizes=sizes, x=("n", 64, "h", "k"), w=filters(64, 64, 3, 3))


def test_winograd_matches_in_one_dimension_and_after_upsampling(compare):
    assert "Winograd" in compare("y = Conv(x, w)", x=(1, 256, 1001), w=filters(256, 256, 3))
    nodes = f'u = Resize<mode="nearest">(x, , s); y = {SAME}(u, w)'
    values = {"s": [1.0, 1.0, 2.0, 2.0], "w": filters(64, 64, 3, 3)}
    assert "Winograd" in compare(nodes, x=(1, 64, 20, 19), **values)


@pytest.mark.parametrize("shape", [(1, 64, 5, 22, 19), ("n", 64, "d", "h", 18)])
def test_winograd_matches_in_three_dimensions(compare, shape):
    nodes = "a = Conv<pads=[1,1,1,0,1,1]>(x, w); y = Relu(a)"
    sizes = [{"n": 2, "d": 2, "h": 5}]
    assert "Winograd" in compare(nodes, sizes=sizes, x=shape, w=filters(48, 64, 3, 3, 3))


@pytest.mark.parametrize("shape", [(1, 64, 45, 46), ("n", 64, "h", "k")])
def test_winograd_matches_with_dilations(compare, shape):
    nodes = "a = Conv<dilations=[2,3], pads=[2,3,2,3]>(x, w); r = Add(a, x); "
    nodes += "y = Conv<dilations=[4,1], pads=[4,0,4,2]>(r, w)"
    sizes = [{"n": 2, "h": 11, "k": 13}, {"n": 1, "h": 1, "k": 1}]
    steps = compare(nodes, sizes=sizes, x=shape, w=filters(64, 64, 3, 3))
    assert steps.count("Winograd tiles") == 2


@pytest.mark.parametrize(
    ("node", "flag"),
    [
        (SAME, "--no-winograd"),
        (SAME, "--device=cpu,budget=1GiB"),
        ("Conv<strides=[2,1]>", "--device=cpu"),
        ("Conv<dilations=[19,19]>", "--device=cpu"),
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


# Each lies between two convolutions, and gives `m` 16 channels from the 16 of `a`.
MOVES = {
    "transposed": ("m = ConvTranspose<strides=[2,3], pads=[1,0,1,2]>(a, t)", (16, 16, 4, 5)),
    "transposed groups": ("m = ConvTranspose<strides=[2,2], group=2>(a, t)", (16, 8, 3, 3)),
    "pixel shuffle": (
        'c = Conv(a, t); m = DepthToSpace<blocksize=2, mode="CRD">(c)',
        (64, 16, 1, 1),
    ),
    "broadcast": (
        "g = GlobalAveragePool(a); s = Shape(a); e = Expand(g, s); f = Erf(e); "
        "c = Concat<axis=1>(a, f, f); m = Conv(c, t)",
        (16, 48, 1, 1),
    ),
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("outputs", [3, 16])
def test_channels_stay_last(compare, kind, move, outputs):
    nodes, shape = MOVES[move]
    nodes = f"a = Conv(x, w); {nodes}; r = Relu(m); y = {SAME}(r, v)"
    values = {"w": filters(16, 8, 1, 1), "t": filters(*shape), "v": filters(outputs, 16, 3, 3)}
    sizes = [{"h": 9}, {"h": 1}]
    steps = compare(nodes, f"--device={kind}", sizes=sizes, x=(2, 8, "h", 11), **values)
    assert "packing" not in steps


def test_a_returned_feature_map_is_also_read_channels_last(compare, kind):
    nodes = f"y0 = {SAME}(x, w); y1 = Conv<pads=[1,1,1,1], strides=[2,2]>(y0, v)"
    values = {"w": filters(24, 3, 3, 3), "v": filters(40, 24, 3, 3)}
    assert "packing" not in compare(nodes, f"--device={kind}", x=(1, 3, 37, 21), **values)


def test_a_padded_filter_bank_over_one_channel_packs_only_its_weights(compare, kind):
    nodes = "a = Conv<pads=[31,31], strides=[16]>(x, w); y = ReduceMax(a, axes)"
    values = {"x": (1, 1, 999), "w": filters(33, 1, 64), "axes": [2]}
    assert "packing" not in compare(nodes, f"--device={kind}", **values)
