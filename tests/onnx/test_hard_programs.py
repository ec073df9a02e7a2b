"""Small programs with the structure of bugs that other compilers and runtimes have had."""

import functools

import numpy as np
import pytest

from benchmarks.tools import KINDS
from tests.onnx.graphs import integers, make_model, pin

A, B, C = 0, 1, 2


@pytest.fixture(params=[("cpu",) * 3, KINDS, KINDS[1:] + KINDS[:1], KINDS[::-1]], ids="-".join)
def results_across(request, results_on, device_flags):
    """results_across(model, name=elements...) runs on the devices A, B and C."""
    return functools.partial(results_on, device_flags(*request.param))


def crossed_ladder(extent):
    nodes = """a0 = Mul(x, two); b0 = Add(z, one); a1 = Add(a0, b0); b1 = Sub(a0, b0);
               ya = Mul(a1, b1); yb = Sub(a1, b1)"""
    model = make_model(nodes, x=(extent,), z=(extent,), one=1.0, two=2.0)
    return pin(model, a0=A, a1=A, ya=A, b0=B, b1=B, yb=B)


@pytest.mark.parametrize("extent", [4, "n"])
def test_crossed_ladder(results_across, extent):
    results = results_across(crossed_ladder(extent), x=[1, 2, 3, 4], z=[10, 20, 30, 40])
    assert results == [[-117, -425, -925, -1617], [22, 42, 62, 82]]


def test_side_path_that_rejoins_twice(results_across):
    nodes = """base = Add(x, one); mid = Mul(x, base); join = Add(base, mid); u = Sub(mid, one);
               twice = Mul(two, join); t = Add(twice, base); v = Mul(three, u); y = Add(t, v)"""
    model = make_model(nodes, x=(4,), one=1.0, two=2.0, three=3.0)
    pin(model, base=A, mid=B, join=A, u=B, twice=A, t=A, v=B, y=A)
    assert results_across(model, x=[1, 2, 3, 4]) == [[13, 36, 69, 112]]


def test_round_trips_of_a_value_that_is_pinned_twice(results_across):
    nodes, stages = [], {}
    for n, (x, y, far) in enumerate([("x", "s", B), ("s", "t", C), ("t", "y", B)]):
        nodes += [f"a{n} = Identity({x})", f"b{n} = Identity(a{n})", f"c{n} = Identity({x})"]
        nodes += [f"d{n} = Identity(c{n})", f"{y} = Add(b{n}, d{n})"]
        stages |= {f"a{n}": A, f"b{n}": A, f"c{n}": far, f"d{n}": A, y: A}
    model = pin(make_model(";".join(nodes), x=(4,)), **stages)
    assert results_across(model, x=[1, 2, 3, 4]) == [[8, 16, 24, 32]]


@pytest.mark.parametrize("first", KINDS)
@pytest.mark.parametrize("second", KINDS)
def test_result_pinned_back_to_the_first_device(results_on, device_flags, first, second):
    nodes = "a = Mul(x, k); b = Mul(a, l); y = Identity(b)"
    model = pin(make_model(nodes, x=(4,), k=(4,), l=[4.0, 5.0, 6.0, 7.0]), a=A, b=B, y=A)
    flags = device_flags(first, second)
    assert results_on(flags, model, x=[10, 11, 12, 13], k=[0, 1, 2, 3]) == [[0, 55, 144, 273]]


def test_two_squarings_on_two_devices(results_across):
    model = pin(make_model("a = MatMul(x, x); y = MatMul(a, a)", x=(2, 2)), a=A, y=B)
    assert results_across(model, x=[[1, 2], [3, 4]]) == [[[199, 290], [435, 634]]]


def test_one_constant_on_two_devices(results_across):
    model = make_model("a = Add(x, k); b = Mul(a, k); y = Add(b, k)", x=(4,), k=[1.0, 2, 3, 4])
    assert results_across(pin(model, a=A, b=B, y=A), x=[1] * 4) == [[3, 8, 15, 24]]


def test_stages_wrap_around_the_devices(results_on):
    model = pin(make_model("a = Neg(x); y = Add(a, a)", x=(2,)), a=4, y=7)
    assert results_on(["--device=cpu"] * 2, model, x=[1, 2]) == [[-2, -4]]


def test_an_arena_of_a_thousand_values_of_unlike_sizes(compile_model, run_module, tmp_path):
    random = np.random.default_rng(0)
    extents, reads = ["m", "n"], []
    lines = ["symbol m in 1..999", "symbol n in 1..999", "%v0 = input i32[m]", "%v1 = input i32[n]"]
    for value in range(2, 1200):
        a, b = value - 1, random.integers(max(0, value - 40), value)
        extent = random.choice(["m", "n", "50"])
        body = f"%v{a}[i % {extents[a]}] + %v{b}[i % {extents[b]}]"
        lines.append(f"%v{value} = compute i32[{extent}] (i) {body} on {value}")  # So none fuses.
        extents.append(extent)
        reads.append((a, b))
    program = tmp_path / "arena.pir"
    program.write_text("\n".join(["function main {", *lines, f"return %v{value}", "}"]))
    module = compile_model(program)
    for m, n in (3, 700), (900, 20):
        values = [random.integers(99, size=size, dtype=np.int32) for size in (m, n)]
        for extent, (a, b) in zip(extents[2:], reads, strict=True):
            size = {"m": m, "n": n, "50": 50}[extent]
            values.append(np.resize(values[a], size) + np.resize(values[b], size))
        [y] = run_module(module, {"v0": values[0], "v1": values[1]})
        assert y.tolist() == values[-1].tolist()


def test_one_element_and_rank_zero(results_of):
    model = make_model("y = Add(a, b); y2 = Mul(rate, half)", a=(1,), b=(1,), rate=(), half=0.5)
    assert results_of(model, a=[1], b=[2], rate=0.25) == [[3], 0.125]


@pytest.mark.parametrize(("count", "expected"), [(8192, 4.4907e-5), (2**24, 2.1927e-8)])
def test_division_by_a_whole_sum(compile_model, run_module, kind, count, expected):
    model = make_model("e = Exp(x); s = ReduceSum<keepdims=0>(e); y = Div(x, s)", x=(count,))
    [y] = run_module(compile_model(model, f"--device={kind}"), {"x": np.ones(count, np.float32)})
    assert y.shape == (count,)
    assert [y.min(), y.max()] == pytest.approx([expected] * 2, rel=1e-4)


@pytest.mark.parametrize("shape", [(1, 2**22), (2**22, 1)])
def test_whole_sum_of_dynamic_axes(compile_model, run_module, kind, shape):
    model = make_model("y = ReduceSum<keepdims=0>(x)", x=("m", "n"))
    module = compile_model(model, f"--device={kind}")
    [y] = run_module(module, {"x": np.full(shape, 0.1, np.float32)})
    assert y == pytest.approx(2**22 / 10, rel=1e-5)


@pytest.mark.parametrize(("shape", "axis"), [((50_000, 64), 0), ((64, 50_000), 1)])
def test_many_long_sums_keep_their_precision(compile_model, run_module, kind, shape, axis):
    model = make_model("y = ReduceSum<keepdims=0>(x, axis)", x=shape, axis=[axis])
    module = compile_model(model, f"--device={kind}")
    [y] = run_module(module, {"x": np.full(shape, 0.1, np.float32)})
    assert y == pytest.approx([5000] * 64, rel=2e-5)


def test_long_chain_of_transposes_and_reshapes(check):
    nodes = [f"t{n} = Transpose(r{n}); r{n + 1} = Reshape(t{n}, shape)" for n in range(24)]
    check(";".join([*nodes, "y = Identity(r24)"]), r0=(2, 3, 5, 7), shape=[2, 3, 5, 7])


def test_concat_of_hundreds_of_values(check):
    inputs = {f"x{n}": (2,) for n in range(700)}
    check(f"y = Concat<axis=0>({', '.join(inputs)})", **inputs)


def test_the_first_failed_check_is_the_one_reported(compile_model, error_of, kind):
    nodes = "g = Gather(x, i); top = ReduceMax(g); y = Div(z, top)"
    values = {name: integers(0, 1, size) for name, size in (("x", 3), ("i", 1), ("z", 900))}
    module = compile_model(make_model(nodes, **values), f"--device={kind}")
    inputs = "--input=3xi64=1", "--input=1xi64=7", "--input=900xi64=1"
    assert "(Gather)" in error_of("plait-run-module", f"--module={module}", *inputs)


def test_arg_max_of_a_reshaped_pool(results_of):
    nodes = "p = AveragePool<kernel_shape=[2]>(x); r = Reshape(p, s); y = ArgMax<keepdims=0>(r)"
    x = np.zeros((1, 16, 3))
    x[0, 9, 2] = 8
    assert results_of(make_model(nodes, x=x.shape, s=[32]), x=x) == [19]


def test_copy_that_no_tile_divides(results_of):
    x = list(range(199_993))
    assert results_of(make_model("y = Identity(x)", x=(len(x),)), x=x) == [x]


def test_slice_against_its_step(results_of):
    model = make_model("y = Slice(x, a, b, a, s)", x=(10,), a=[0], b=[5], s=[-1])
    assert results_of(model, x=range(10)) == [[]]


def test_pad_of_an_empty_tensor(results_of):
    empty = integers(0, 1, 0, 2, dtype="int16")
    model = make_model("y = Pad(x, p, v)", x=empty, p=[1, 0, 2, 1], v=np.int16(7))
    assert results_of(model, x=np.zeros((0, 2))) == [[[7] * 3] * 3]


def test_a_wrong_typical_length_costs_only_speed(results_on, kind):
    model = make_model("y = Add(a, b); y2 = ReduceSum<keepdims=0>(y)", a=("n",), b=("n",))
    flags = f"--device={kind}", "--dim=n=0..100000:1024"
    for length in (0, 1, 5000):
        results = results_on(flags, model, a=range(length), b=[1] * length)
        assert results == [list(range(1, length + 1)), length * (length + 1) // 2]


@pytest.mark.parametrize("shape", [(1, 1_000_000), (1_000_001, 3)])
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_along_a_million_elements(check, shape, axis):
    sizes = dict(zip("mn", shape, strict=True))
    check(f"y = Softmax<axis={axis}>(x)", extents=[sizes], tolerance=1e-3, x=("m", "n"))


def test_difference_from_a_sum(results_of):
    model = make_model("s = Add(x, one); y = Sub(x, s)", x=(2,), one=1.0)
    assert results_of(model, x=[3, -8]) == [[-1, -1]]


def test_transpose_that_changes_nothing(results_of):
    nodes = "t = Transpose<perm=[0,1]>(x); p = MatMul(t, w); y = Add(p, b)"
    model = make_model(nodes, x=(2, 2), w=np.eye(2, dtype=np.float32), b=[10.0, 20.0])
    assert results_of(model, x=[[1, 2], [3, 4]]) == [[[11, 22], [13, 24]]]


def test_zero_padding_counts_in_a_max_pool(results_of):
    nodes = "p = Pad(x, pads); y = MaxPool<kernel_shape=[3,3],strides=[3,3]>(p)"
    model = make_model(nodes, x=(1, 1, 4, 4), pads=[0, 0, 1, 1] * 2)
    assert results_of(model, x=-np.arange(1, 17).reshape(1, 1, 4, 4)) == [[[[[0, 0], [0, 0]]]]]


def test_gather_at_negative_indices(results_of):
    model = make_model(
        "y = Gather(x, i); y2 = Gather(x, k)", x=(5,), i=integers(0, 1, 3), k=[-1, -3, 0]
    )
    assert results_of(model, x=[1, 2, 3, 4, 5], i=[-1, -3, 0]) == [[5, 3, 1]] * 2


def test_gather_from_a_dynamic_concat(results_of):
    nodes = "c = Concat<axis=0>(x, ones); y = Gather(c, rows)"
    model = make_model(nodes, x=(None, None), ones=np.ones((3, 12), np.float32), rows=[0, 4])
    assert results_of(model, x=np.full((2, 12), 5)) == [[[5] * 12, [1] * 12]]


def test_samples_far_beyond_the_border_repeat_it(results_of):
    model = make_model(
        'y = GridSample<padding_mode="border">(x, g)', x=(1, 1, 2, 2), g=(1, 1, 2, 2)
    )
    far = [[[[1e10, -1], [-np.inf, 1]]]]
    assert results_of(model, x=[[[[1, 2], [3, 4]]]], g=far) == [[[[[2, 3]]]]]


def test_bytes_are_rounded_by_an_antialiased_resize(results_of):
    nodes = 'y = Resize<mode="linear",antialias=1>(x, , , s)'
    model = make_model(nodes, x=integers(0, 256, 3, dtype="uint8"), s=[1])
    assert results_of(model, x=[1, 0, 1]) == [[1]]


@pytest.mark.parametrize("unknown", ["?", "None", "-1"])
def test_dimensions_that_are_named_as_unknown_may_differ(results_on, unknown):
    model = make_model("y = Shape(x)", x=(unknown, unknown))
    assert results_on([], model, x=np.zeros((2, 3))) == [[2, 3]]
