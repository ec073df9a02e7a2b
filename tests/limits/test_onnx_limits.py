"""The limits of docs/limits.md on ONNX: at each a model compiles, and past it one is refused."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from benchmarks import large_graphs
from benchmarks.large_graphs import chain, function, model, node

IMPORT_ONLY = "--stop-after=import"


def test_axes(write, accepts, refusal):
    accepts(write(model([node("Transpose", "x", "y")], [2] * 24)))
    assert refusal(write(model([node("Relu", "x", "y")], [2] * 25))) == (
        'model.onnx: input 0 "x": 25 axes are more than the limit of 24'
    )


@pytest.mark.parametrize("operator", ["Reshape", "Expand", "Tile", "Unsqueeze", "Pad"])
def test_a_long_list_of_extents_is_refused_before_it_is_read(write, refusal, operator):
    nodes = [node("Cast", "x", "k", to=onnx.TensorProto.INT64), node(operator, "x k", "y")]
    assert refusal(write(model(nodes, [4000]))).endswith("has 4000 elements, and may have only 48")


def test_elements(write, accepts, refusal):
    def filled(*shape):
        return write(model([node("ConstantOfShape", "s", "y")], weights={"s": shape}))

    assert accepts(filled(2**24, 2**24)).stat().st_size < 2**20
    assert refusal(filled(2**24, 2**24 + 1)) == (
        'model.onnx: node "ConstantOfShape_0" (ConstantOfShape): '
        "the shape [16777216, 16777217] has more than the limit of 2^48 elements"
    )


@pytest.mark.parametrize(
    ("operator", "shape", "operand"),
    [
        ("Tile", [2**32], [2**32]),
        ("Tile", ["n"], [2**62]),
        ("Pad", ["n"], [2**63 - 1, 2**63 - 1]),
        ("Expand", [1], [2**32, 2**32]),
    ],
)
def test_sizes_do_not_wrap(write, refusal, operator, shape, operand):
    message = refusal(write(model([node(operator, "x k", "y")], shape, {"k": operand})))
    assert message.startswith(f'model.onnx: node "{operator}_0"')
    assert "the limit of 2^48 elements" in message


def test_a_dynamic_dimension(write, accepts, run_tool, error_of, confined):
    run = ["plait-run-module", f"--module={accepts(write(model([node('Abs', 'x', 'y')], 'nm')))}"]
    run_tool(*run, f"--input={2**31 - 1}x0xf32", "--input=true", prefix=confined)
    message = error_of(*run, f"--input={2**31}x0xf32", "--input=true", prefix=confined)
    assert "n from 0 to 2147483647" in message


def test_a_dimension_that_doubles_at_each_node(write, accepts, refusal, error_of):
    def doubled(times):
        nodes = chain(times, lambda _, a, b: [node("Concat", f"{a} {a}", b, axis=0)])
        return write(model(nodes, ["n"]))

    inputs = ["--input=65536xf32", "--input=true"]
    assert "overflow" in error_of("plait-run-module", f"--module={accepts(doubled(48))}", *inputs)
    assert refusal(doubled(70)) == (
        'model.onnx: node "Concat_48" (Concat): '
        "the size 562949953421312*n is more than the limit of 2^48 elements"
    )


def with_extent(steps, step):
    """Zeros, whose extent is what the steps make of n."""
    nodes = [node("Shape", "x", "n"), *chain(steps, step, "n")]
    nodes.append(node("ConstantOfShape", f"v{steps}", "y", name="zeros"))
    return model(nodes, ["n"], {"one": [1]})


def test_degree(write, accepts, refusal):
    def times_n(_, a, b):
        return [node("Mul", f"{a} n", b)]

    def nearly_squared(_, a, b):
        return [node("Add", f"{a} one", b + "+"), node("Mul", f"{a} {b}+", b)]

    accepts(write(with_extent(47, times_n)))
    for past in with_extent(48, times_n), with_extent(60, nearly_squared):
        assert refusal(write(past)) == (
            'model.onnx: node "zeros" (ConstantOfShape): '
            "a dimension multiplies more than the limit of 48 dynamic ones"
        )


def test_depth_of_a_dimension(write, accepts, refusal):
    def step(_, a, b):
        return [node("Slice", f"{a} one end", b + "-"), node("Concat", f"{b}- x", b, axis=0)]

    def windows(count):
        return write(model(chain(count, step), ["n"], {"one": [1], "end": [2**63 - 1]}))

    accepts(windows(497), IMPORT_ONLY)
    message = refusal(windows(5000))
    assert message.startswith('model.onnx: node "Concat_995" (Concat)')
    assert "the limit of 1000 operations deep" in message


def test_constants_that_the_compiler_makes(write, accepts, refusal):
    def product(repeats):
        weights = {"w": np.arange(64, dtype="f").reshape(8, 8), "r": [1, repeats]}
        nodes = [node("Tile", "w r", "tiled"), node("MatMul", "x tiled", "y")]
        return write(model(nodes, weights=weights))

    accepts(product(2**24), "--stop-after=pack")
    assert "the limit of 4.0 GiB for a constant" in refusal(product(2**24 + 64))

    sparse = model([node("Identity", "w", "y")])
    values, places = numpy_helper.from_array(np.ones(1, "f"), "w"), np.zeros(1, np.int64)
    sparse.graph.sparse_initializer.add(
        values=values, indices=numpy_helper.from_array(places), dims=[2**30 + 1]
    )
    assert 'initializer "w": a sparse tensor is made dense, up to a limit of 4.0 GiB' in refusal(
        write(sparse)
    )


def test_constants_that_double_are_left_to_run_time(write, accepts):
    def step(_, a, b):
        halves = [node("Abs", a, b + "a"), node("Neg", a, b + "n")]
        return [*halves, node("Concat", f"{b}a {b}n", b, axis=0)]

    nodes = [*chain(36, step, "w"), node("ReduceMax", "v36", "y")]
    assert accepts(write(model(nodes, weights={"w": np.float32([1, 2])}))).stat().st_size < 2**24


def doubling(levels, leaf="Identity"):
    """Functions, of which the last has 3 * 2**levels - 2 nodes once it is inlined."""
    calls = [[node(f"f{n}", "a", "t"), node(f"f{n}", "t", "b")] for n in range(levels)]
    bodies = [[node(leaf, "a", "b")], *calls]
    return [function(f"f{n}", body) for n, body in enumerate(bodies)]


def with_nodes(count):
    operators = []
    for level in reversed(range(18)):
        calls, count = divmod(count, 3 * 2**level - 1)
        operators += [f"f{level}"] * calls
    operators += ["Identity"] * count
    nodes = chain(len(operators), lambda n, a, b: [node(operators[n], a, b)])
    return model(nodes, functions=doubling(17))


def test_nodes(write, refusal):
    assert refusal(write(with_nodes(2**19 + 1))).startswith(
        "model.onnx: the graph has more than the limit of 524288 nodes"
    )
    assert refusal(write(model([node("f60", "x", "y")], functions=doubling(60)))).startswith(
        'model.onnx: function "f18" has more than the limit of 524288 nodes'
    )


@pytest.mark.slow
def test_the_most_nodes_and_ops(write, accepts, refusal):
    accepts(write(with_nodes(2**19)))
    called = model([node("f17", "x", "y")], functions=doubling(17, "LogSoftmax"))
    flat = model(chain(2**19, lambda _, a, b: [node("Abs", a, b)]))
    for past in called, flat:
        assert refusal(write(past)).endswith("the program needs more than the limit of 524288 ops")


def test_nesting_of_functions(write, accepts, refusal):
    def nested(depth):
        bodies = [[node(f"f{n + 1}", "a", "b")] for n in range(depth - 1)]
        bodies.append([node("Relu", "a", "b")])
        functions = [function(f"f{n}", body) for n, body in enumerate(bodies)]
        return write(model([node("f0", "x", "y")], functions=functions))

    accepts(nested(64))
    for depth in 65, 10_000:
        assert refusal(nested(depth)) == (
            'model.onnx: function "f64": '
            "functions and graphs are nested deeper than the limit of 64"
        )


def test_recursion_among_functions(write, refusal):
    functions = [function("fa", [node("fb", "a", "b")]), function("fb", [node("fa", "a", "b")])]
    assert refusal(write(model([node("fa", "x", "y")], functions=functions))) == (
        'model.onnx: function "fa" calls itself through function "fb", which ONNX forbids'
    )


def test_nesting_of_graphs(write, accepts, refusal):
    def nested(depth):
        # In place, since protobuf copies nothing that is nested so deep.
        whole = model([node("If", "c", "y0")])
        outer = whole.graph.node[0]
        for level in range(1, depth + 1):
            for name in "else_branch", "then_branch":
                graph = outer.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g
                graph.output.add(name=f"y{level}")
                goes_on = name == "then_branch" and level < depth
                graph.node.append(node(*(("If", "c") if goes_on else ("Neg", "x")), f"y{level}"))
            outer = graph.node[0]
        return write(whole)

    accepts(nested(64))
    assert refusal(nested(65)) == "model.onnx: graphs are nested deeper than the limit of 64"


@pytest.mark.parametrize("count", [5000, pytest.param(100_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("make", [large_graphs.elementwise_chain, large_graphs.reshape_chain])
def test_a_chain_may_have_any_length(write, accepts, run_module, make, count):
    x = np.linspace(-1, 1, 16, dtype="f").reshape(2, 8)
    expected = x
    for _ in range(count // 2 if make is large_graphs.elementwise_chain else 0):
        expected = abs(expected - x)
    (y,) = run_module(accepts(write(make(count))), {"x": x, "c": np.array(True)})
    np.testing.assert_array_equal(y.ravel(), expected.ravel())
