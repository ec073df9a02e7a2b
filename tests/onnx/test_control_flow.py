"""Branches, loops and sequences against ONNX Runtime. graphs.py has the notation."""

import numpy as np
import onnx
import pytest

from tests.onnx.graphs import booleans, integers, make_model, weights

BOTH_WAYS = ({"n": 5, "m": 19}, {"n": 1, "m": 1}, {"n": 0, "m": 3}, {"n": 2, "m": 2})
NOT_EMPTY = ({"n": 37, "m": 3}, {"n": 2, "m": 5}, {"n": 1, "m": 1})
NUMBERS = {"zero": 0, "one": 1, "two": 2, "last": -1, "axis0": [0], "axis1": [1], "yes": True}
# The first extent of x, as a scalar.
ROWS = "s = Shape(x); rows = Gather(s, zero);"


def graph(inputs, outputs, *nodes):
    return f"g({inputs}) => ({outputs}) {{{' '.join(nodes)}}}"


def branch(condition, output, then, otherwise):
    """Each side is a list of nodes, the last of which makes its output."""
    sides = (graph("", nodes[-1].split()[0], *nodes) for nodes in (then, otherwise))
    return "{} = If<then_branch={}, else_branch={}>({})".format(output, *sides, condition)


def loop(arguments, outputs, carried, results, *nodes):
    """The body sees the trip as i, and goes on unless it makes a value named again."""
    if not any(node.startswith("again =") for node in nodes):
        nodes = (*nodes, "again = Identity(go)")
    body = graph(f"int64 i, bool go{carried and ', '}{carried}", f"bool again, {results}", *nodes)
    return f"{outputs} = Loop<body={body}>({arguments})"


def case(name, nodes, **values):
    return pytest.param(nodes, values, id=name)


# fmt: off
COUNTED = ROWS + loop(
    "rows, yes, h, zero", "y, y_count, y_all", "a, k", "b, l, float[4] row",
    "r = Gather(x, i)", "p = MatMul(a, w)", "q = Add(p, r)", "b = Tanh(q)", "l = Add(k, two)",
    "row = Neg(b)")
WHILE_COUNTING = ROWS + "enter = Less(zero, rows);" + loop(
    ", enter, zero", "y, y_all", "k", "l, row",
    "row = Gather(x, k)", "l = Add(k, two)", "again = Less(l, rows)")
APPENDING = ROWS + "e = SequenceEmpty();" + loop(
    "rows, yes, e", "list", "a", "b", "r = Gather(x, i)", "b = SequenceInsert(a, r)",
) + "; y = ConcatFromSequence<axis=1, new_axis=1>(list); y2 = ConcatFromSequence<axis=0>(list)"
# Item i is the first i % 3 rows of x, transposed.
RAGGED = ROWS + "e = SequenceEmpty();" + loop(
    "rows, yes, e", "list", "a", "b", "j = Mod(i, three)", "end = Unsqueeze(j, axis0)",
    "r = Slice(x, axis0, end)", "t = Transpose(r)", "b = SequenceInsert(a, t)") + ";"

CASES = [
    case("if", ROWS + "c = Less(one, rows);"
         + branch("c", "y", ["a = Concat<axis=0>(x, x)"], ["b = Neg(x)"]) + ";"
         + branch("flag", "shape", ["d = Shape(x)"], ["e = Identity(flat)"])
         + "; y2 = Reshape(x, shape)", x=("n", "m"), flag=booleans(1), flat=[1, -1]),
    case("counted loop", COUNTED, x=("n", 4), h=(4,), w=weights(4, 4), extents=NOT_EMPTY),
    case("loop on a counter", WHILE_COUNTING, x=("n", "m"), extents=NOT_EMPTY),
    case("loop on data, which grows", ROWS + loop(
        "rows, yes, x", "y, y_sums", "a", "b, total", "r = ReduceMax(a, axis0)", "d = Abs(r)",
        "b = Concat<axis=0>(a, d)", "total = ReduceSum<keepdims=0>(b)",
        "again = Less(total, limit)"), x=("n", "m"), limit=70.0, extents=NOT_EMPTY),
    case("integers that wrap", loop(
        "trips, yes, one", "y", "a", "b", "p = Mul(a, factor)", "b = Add(p, i)"),
         trips=integers(40, 50), factor=31),
    case("a sum that gains an axis", ROWS + loop(
        "rows, yes, start", "y, y_all", "a", "b, c", "r = Gather(x, i)", "b = Add(a, r)",
        "c = Neg(b)"), x=("n", "m"), start=0.5, extents=NOT_EMPTY),
    case("nested", ROWS + loop("rows, , x", "y", "a", "b", "j = Mod(i, two)", "c = Equal(j, zero)",
        branch("c", "b", [
            "d = Loop<body=g(int64 k, bool on, u) => (bool on2, v) {on2 = Identity(on) "
            "v = Add(u, x)}>(i, yes, a)"], ["e = Neg(a)"])), x=("n", 3)),
    case("scan", "y, y1, y2 = Scan<num_scan_inputs=2, scan_input_axes=[0, -1], "
         "scan_input_directions=[0, 1], scan_output_axes=[1, 0], scan_output_directions=[0, 1], "
         "body=" + graph("a, p, q", "b, c, d", "t = Mul(p, q)", "b = Add(a, t)", "c = Neg(b)",
                         "d = Sub(b, q)") + ">(h, x, z)",
         x=("n", "m"), z=("m", "n"), h=("m",), extents=NOT_EMPTY),
    case("scan with a batch", "y, y1 = Scan<num_scan_inputs=1, directions=[1], body="
         + graph("float[2] a, float[2] p", "float[2] b, float[2] c", "b = Add(a, p)", "c = Neg(b)")
         + ">(lengths, h, x)", x=(3, 4, 2), h=(3, 2), lengths=integers(1, 5, 3), opset=8),
    case("list", "a = SequenceConstruct(x, v); b = SequenceInsert(a, z, one);"
         "c = SequenceErase(b, last); y = SequenceAt(b, last); y1 = ConcatFromSequence<axis=0>(c);"
         "y2 = SequenceLength(c); y3 = SequenceAt(c, p)",
         x=("n", 3), z=(2, 3), v=(4,), p=integers(-2, 2)),
    case("appending", APPENDING, x=("n", "m"), extents=NOT_EMPTY),
    case("ragged", RAGGED + "y = ConcatFromSequence<axis=1>(list); y1 = SequenceAt(list, last);"
         "more = SequenceInsert(list, z, p); less = SequenceErase(more, zero);"
         "y2 = ConcatFromSequence<axis=-1>(less)",
         x=("n", "m"), z=("m", 4), p=integers(-1, 2), three=3, extents=NOT_EMPTY),
    case("splitting", "a = SplitToSequence<axis=1, keepdims=0>(x); y = SequenceAt(a, last);"
         "b = SplitToSequence(x, two); y1 = ConcatFromSequence<axis=0>(b);"
         "y2 = SequenceAt(b, last); d = SplitToSequence<keepdims=0>(x, one);"
         "y4 = SequenceAt(d, zero);"
         "c = SplitToSequence<axis=2>(x, sizes); y3 = SequenceAt(c, one)",
         x=("n", "m", 3), sizes=[1, 2], extents=NOT_EMPTY),
    case("mapping", "a = SplitToSequence(x); b = SequenceMap<body="
         + graph("float[1, m] p, float[m] q", "float[1, m] r", "r = Mul(p, q)")
         + ">(a, v); y = ConcatFromSequence<axis=1>(b)", x=("n", "m"), v=("m",), extents=NOT_EMPTY),
    case("squeezing if 1", ROWS + "c = Equal(rows, one);"
         + branch("c", "v", ["a = Squeeze(x, axis0)"], ["b = Identity(x)"]) + "; y = Neg(v)",
         x=("n", "m"), extents=[{"n": 1, "m": 3}]),
    case("squeezing that a later node rules out", ROWS + "c = Equal(rows, one);"
         + branch("c", "v", ["a = Squeeze(x, axis0)"], ["b = Identity(x)"])
         + "; y = Transpose<perm=[1, 0]>(v)", x=("n", "m"), extents=[{"n": 2, "m": 3}]),
]
# fmt: on


@pytest.mark.parametrize(("nodes", "values"), CASES)
def test_matches_onnx_runtime(check, nodes, values):
    check(nodes, **{"extents": BOTH_WAYS} | NUMBERS | values)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_loop_may_span_devices(compile_model, run_module, device_flags, seed):
    nodes = RAGGED + "y = ConcatFromSequence<axis=1>(list)"
    model = make_model(nodes, x=("n", 4), three=3, **NUMBERS)
    module = compile_model(model, *device_flags("cpu", "vulkan"), f"--placement=random:{seed}")
    x = weights(11, 4)
    expected = np.concatenate([x[: i % 3].T for i in range(len(x))], 1)
    assert run_module(module, {"x": x})[0].tolist() == expected.tolist()


@pytest.fixture
def failure_of(compile_model, error_of):
    def run(model, *inputs):
        flags = (f"--input={value}" for value in inputs)
        return error_of("plait-run-module", f"--module={compile_model(model)}", *flags)

    return run


@pytest.fixture
def ir_of(run_tool, tmp_path):
    def run(model):
        onnx.save(model, tmp_path / "model.onnx")
        run_tool(
            "plait-compile", tmp_path / "model.onnx", "--stop-after=simplify", "-o", tmp_path / "ir"
        )
        return (tmp_path / "ir").read_text()

    return run


def test_no_trips_leave_the_state_and_gather_nothing(compile_model, run_module, kind):
    h = np.float32([1, 2, 3, 4])
    inputs = {"x": np.zeros((0, 4), np.float32), "h": h}
    for rows in ("n", 0):
        model = make_model(COUNTED, x=(rows, 4), h=(4,), w=weights(4, 4), **NUMBERS)
        state, count, gathered = run_module(compile_model(model, f"--device={kind}"), inputs)
        assert (state.tolist(), count, gathered.shape) == (h.tolist(), 0, (0, 4))
    module = compile_model(make_model(WHILE_COUNTING, x=("n", 4), **NUMBERS), f"--device={kind}")
    assert run_module(module, {"x": inputs["x"]})[1].shape == (0, 4)


@pytest.mark.parametrize(
    "nodes", [COUNTED, WHILE_COUNTING, APPENDING], ids=["for", "while", "list"]
)
def test_a_loop_that_counts_never_waits_for_a_device(ir_of, nodes):
    text = ir_of(make_model(nodes, x=("n", 4), h=(4,), w=weights(4, 4), **NUMBERS))
    assert " while " in text
    assert "read " not in text


def test_an_optional_may_be_filled_by_a_loop(results_of):
    first_or_sum = branch(
        "has", "v", ["old = OptionalGetElement(a)", "sum = Add(old, x)"], ["new = Identity(x)"]
    )
    body = ("has = OptionalHasElement(a)", first_or_sum, "b = Optional(v)")
    nodes = "none = Optional();" + loop("trips, , none", "o", "a", "b", *body)
    nodes += "; y = OptionalHasElement(o);"
    nodes += branch("y", "y2", ["got = OptionalGetElement(o)"], ["minus = Neg(x)"])
    model = make_model(nodes, x=(2,), trips=integers(0, 9))
    assert results_of(model, x=[1, 2], trips=3) == [True, [3, 6]]
    assert results_of(model, x=[1, 2], trips=0) == [False, [-1, -2]]


def test_a_side_that_cannot_be_built_fails_only_when_taken(results_on, failure_of):
    model = make_model(
        branch("c", "y", ["a = MatMul(x, x)"], ["b = Neg(x)"]), x=(1, 2), c=booleans()
    )
    assert results_on([], model, x=[[1, 2]], c=False) == [[[-1, -2]]]
    message = failure_of(model, "1x2xf32=1", "i1=1")
    assert 'node "y" (If): its then_branch cannot run: node "y/MatMul_0" (MatMul)' in message


@pytest.mark.parametrize("index", [5, [0, 5]])
@pytest.mark.parametrize("data", ["x", "table"])
def test_an_index_that_is_always_wrong_fails_only_when_reached(results_on, failure_of, data, index):
    wrong = f"e = Gather({data}, index)", "total = ReduceSum<keepdims=0>(e)"
    nodes = branch("c", "y", [*wrong, "a = Add(x, total)"], ["b = Neg(x)"]) + ";"
    nodes += loop("trips, , x", "y2", "v", "w", *wrong, "w = Add(v, total)")
    inputs = {"x": (3,), "c": booleans(), "trips": integers(0, 2)}
    model = make_model(nodes, **inputs, table=[1.0, 2.0, 3.0], index=index)
    assert results_on([], model, x=[1, 2, 3], c=False, trips=0) == [[-1, -2, -3], [1, 2, 3]]
    assert '"y/Gather_0" (Gather)' in failure_of(model, "3xf32=1", "i1=1", "0")
    assert '"y2/Gather_0" (Gather)' in failure_of(model, "3xf32=1", "i1=0", "1")


def test_declared_ranks_choose_between_sides(results_on, failure_of):
    nodes = ROWS + "c = Equal(rows, one);"
    nodes += branch("c", "y", ["a = Squeeze(x, axis0)"], ["b = Neg(x)"])
    model = make_model(nodes, x=("n", 1), **NUMBERS)
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    assert results_on([], model, x=[[1], [2]]) == [[[-1], [-2]]]
    assert "output 0 has rank 1 there, and 2 on the other side" in failure_of(model, "1x1xf32=1")


def test_bad_uses_of_a_sequence_name_the_node(failure_of):
    def failure(node):
        return failure_of(make_model(RAGGED + node, x=("n", 2), three=3, **NUMBERS), "2x2xf32=1")

    assert (
        'node "y" (SequenceAt): position 2 is out of range for a sequence of length 2'
        in failure("y = SequenceAt(list, two)")
    )
    assert "axis 1 has extents from 0 to 1" in failure("y = ConcatFromSequence<axis=0>(list)")


def test_a_sequence_is_refused_as_an_output(error_of, tmp_path):
    onnx.save(make_model("y = SequenceConstruct(x)", x=(2,)), tmp_path / "model.onnx")
    message = error_of("plait-compile", tmp_path / "model.onnx", "-o", tmp_path / "module")
    assert message.endswith('output 0 "y": a sequence is not supported as an output')
