"""Shardings from plans, from ONNX's annotations and from MLIR."""

import json

import numpy as np
import onnx
import pytest

from benchmarks import reference
from tests.onnx.graphs import make_model, pin, weights

NAMES = ["a", "b", "c", "d"]
UP, DOWN = weights(192, 384) / 16, weights(384, 192) / 16
X = weights(5, 192)
Y = np.maximum(X @ UP, 0) @ DOWN


def devices(count):
    return [f"--device={name}=cpu,threads=1,memory=private" for name in NAMES[:count]]


def block():
    nodes = "wide = MatMul(x, up); on = Relu(wide); y = MatMul(on, down)"
    model = make_model(nodes, x=("rows", 192), up=UP, down=DOWN)
    model.graph.node[0].name = "first/MatMul"
    return model


def spec(model, node, tensor, on, axes=(), groups=()):
    """`axes` maps each to a number of shards, or to a list of (extent, shards)."""
    configurations = model.graph.node[node].device_configurations
    if not configurations:
        configurations.add(configuration_id="pipeline")
    made = configurations[0].sharding_spec.add(tensor_name=tensor, device=on)
    for axis, factors in dict(axes).items():
        dimension = made.sharded_dim.add(axis=axis)
        for extent, shards in factors if isinstance(factors, list) else [(None, factors)]:
            dimension.simple_sharding.add(dim_value=extent, num_shards=shards)
    for key, members in dict(groups).items():
        made.index_to_device_group_map.add(key=key, value=members)
    return model


@pytest.fixture
def plan_flag(tmp_path):
    def save(**keys):
        (tmp_path / "given.json").write_text(json.dumps({"version": 1, **keys}))
        return f"--placement={tmp_path / 'given.json'}"

    return save


def dispatches_of(plan):
    return [entry for function in plan["functions"] for entry in function["dispatches"]]


def is_product(dispatch):
    return any("matmul" in node.lower() for node in dispatch["nodes"])


def weights_held(plan):
    """Each device's part of them."""
    memory = next(part["peak_bytes"] for part in plan["functions"] if "peak_bytes" in part)
    return [device["constants"] / (UP.nbytes + DOWN.nbytes) for device in memory.values()]


@pytest.fixture
def check_split(planned, run_module):
    """The block must give Y, while each device holds so much of the weights and does its work."""

    def run(model, held, *flags):
        module, plan = planned(model, *devices(len(held)), *flags)
        for rows in (5, 0):
            [y] = run_module(module, {"x": X[:rows]})
            np.testing.assert_allclose(y, Y[:rows], atol=1e-4)
        np.testing.assert_allclose(weights_held(plan), held, atol=0.02)
        products = {entry["device"] for entry in dispatches_of(plan) if is_product(entry)}
        assert products == {name for name, share in zip(NAMES, held, strict=False) if share}
        return module, plan

    return run


@pytest.fixture
def refusal(error_of, tmp_path):
    def run(model, *flags):
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, tmp_path / "model.onnx")
            model = "model.onnx"
        return error_of("plait-compile", model, "-o", "m.plait", *devices(2), *flags, cwd=tmp_path)

    return run


HALVES = {"axis": -1, "on": ["a", "b"]}
TWO = {"shares": [1, 1]}
GRID = {
    "x": {"grid": [TWO | {"axis": 0}, TWO], "on": NAMES},
    "up": {"grid": [TWO, TWO | {"axis": 1}], "on": NAMES},
}


@pytest.mark.parametrize(
    ("shardings", "held"),
    [
        ({"up": HALVES}, [1 / 2, 1 / 2]),
        ({"*/MatMul": {"axis": 1, "shares": [3, 1], "on": ["b", "a"]}}, [1 / 4, 3 / 4]),
        ({"wide": {"axis": 1, "by": 96, "on": NAMES[:3]}}, [1 / 4, 1 / 4, 1 / 2]),
        ({"x": {"axis": 0, "on": ["a", "b"]}}, [1, 1]),
        (GRID, [1 / 2] * 4),
    ],
    ids=["weight", "node", "value", "input", "grid"],
)
def test_a_plan_splits_and_reads_back(check_split, planned, plan_flag, shardings, held):
    module, plan = check_split(block(), held, plan_flag(shardings=shardings))
    assert plan["shardings"].keys() == shardings.keys()
    again, plan_again = planned(block(), plan_flag(**plan))
    assert again.read_bytes() == module.read_bytes()
    assert plan_again == plan


@pytest.mark.parametrize(
    ("shardings", "message"),
    [
        ({"MatMul": HALVES}, "can be split (a pattern must match a whole name"),
        ({"up": HALVES | {"on": ["a", "z"]}}, 'shardings["up"]: there is no device "z"'),
        ({"up": HALVES | {"on": []}}, 'shardings["up"].on: expected at least one device'),
        ({"up": HALVES | {"axis": -3}}, '"up" has rank 2, and so no axis -3'),
        ({"up": HALVES | {"axes": 1}}, 'shardings["up"]: unknown key "axes"'),
        (
            {"up": HALVES | {"shares": [1, -1]}},
            "shares[1]: expected a whole number from 0 to 65536",
        ),
        ({"up": HALVES | {"axis": 2**64 - 1}}, "axis: expected a whole number from -24 to 23"),
        ({"up": HALVES | {"shares": [1, 1, 1]}}, '"up": is sharded into 3 pieces, but on 2'),
        ({"up": HALVES, "u*": HALVES | {"axis": 0}}, 'in another way by the sharding "u*"'),
        ({"on": HALVES}, '"on" is pinned to one device'),
    ],
)
def test_a_bad_sharding_in_a_plan_is_refused(refusal, plan_flag, shardings, message):
    said = refusal(block(), plan_flag(shardings=shardings, pins={"on": "a"}))
    assert "given.json: shardings[" in said
    assert message in said


def test_four_patterns_split_a_bert(planned, plan_flag, run_module, minilm):
    columns = HALVES | {"by": 32}
    shardings = {f"*/{n}/MatMul": columns for n in ("query", "key", "value", "intermediate/dense")}
    module, plan = planned(minilm, *devices(2), plan_flag(shardings=shardings))
    ids = np.arange(1000, 1014).reshape(2, 7)
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    expected = reference.expected_outputs(minilm.read_bytes(), inputs)
    assert reference.worst_error(run_module(module, inputs), expected) <= reference.TOLERANCE
    [main] = plan["functions"]
    least = min(device["constants"] for device in main["peak_bytes"].values())
    assert least == pytest.approx(6 * 12 * 384 * 384 * 4 / 2, rel=0.05)
    assert main["predicted"]["collectives"] == {"all-reduce": 2 * 6}
    sums = [entry for entry in main["dispatches"] if "all-reduce" in entry["nodes"]]
    assert sum(entry["device"] == "a" for entry in sums) == 2 * 6
    busy = main["predicted"]["busy_us"]
    assert busy["a"] == pytest.approx(busy["b"], rel=0.1)


@pytest.mark.parametrize("batch", ["batch", 2])
def test_heads_that_are_merged_with_the_batch_are_split(planned, plan_flag, run_module, batch):
    nodes = [
        f"""{n}1 = MatMul(x, {n}_weight); {n}2 = Reshape({n}1, parted);
        {n}3 = Transpose<perm=[0, 2, 1, 3]>({n}2); {n} = Reshape({n}3, merged)"""
        for n in "qkv"
    ]
    nodes.append(
        """keys = Transpose<perm=[0, 2, 1]>(k); scores = MatMul(q, keys); p = Softmax(scores);
        a = MatMul(p, v); a1 = Reshape(a, heads); a2 = Transpose<perm=[0, 2, 1, 3]>(a1);
        a3 = Reshape(a2, joined); y = MatMul(a3, out)"""
    )
    shapes = {"parted": [-1, 5, 6, 32], "merged": [-1, 5, 32], "heads": [-1, 6, 5, 32]}
    matrices = {"q_weight": UP[:, :192], "k_weight": UP[:, 192:], "v_weight": DOWN[:192]}
    values = {**shapes, **matrices, "joined": [-1, 5, 192], "out": DOWN[192:]}
    model = make_model(";".join(nodes), x=(batch, 5, 192), **values)
    flag = plan_flag(shardings={"*_weight": HALVES | {"by": 32}})
    module, plan = planned(model, *devices(2), flag)
    inputs = {"x": weights(2, 5, 192)}
    expected = reference.expected_outputs(model.SerializeToString(), inputs)
    assert reference.worst_error(run_module(module, inputs), expected) <= reference.TOLERANCE
    np.testing.assert_allclose(weights_held(plan), [0.5, 0.5], atol=0.02)
    assert {entry["device"] for entry in dispatches_of(plan) if "p" in entry["nodes"]} == {"a", "b"}


@pytest.mark.parametrize(
    ("specs", "held"),
    [
        ([(0, "up", [0, 1, 2], {-1: 3})], [1 / 3] * 3),
        ([(0, "wide", [], {1: 2})], [1 / 2] * 2),
        ([(0, "up", [0, 1], {1: [(3, 2), (128, 1)]})], [1 / 3, 2 / 3]),
        (
            [
                (0, "x", [-1, -2], {0: 2}, {-1: [0, 1], -2: [2, 3]}),
                (0, "up", [-1, -2], {1: 2}, {-1: [0, 2], -2: [1, 3]}),
            ],
            [1 / 2] * 4,
        ),
        ([(0, "up", [-1, 1], {1: 2}, {-1: [0, 2]})], [1 / 2, 1 / 2, 0]),
        ([(0, "x", [0, 1], {0: 2}), (0, "up", [0, 1])], [1, 1]),
        (
            [
                (0, "x", [-1], {}, {-1: [0, 1]}),
                (0, "up", [0, 1], {1: 2}),
                (0, "wide", [0, 1], {1: 2}),
                (2, "on", [0, 1], {1: 2}),
                (2, "down", [0, 1], {0: 2}),
                (2, "y", [0, 1]),
            ],
            [1 / 2] * 2,
        ),
    ],
    ids=["weight", "output", "fused", "groups", "unequal-groups", "rows", "everything"],
)
def test_onnx_specs_split(check_split, specs, held):
    model = block()
    for each in specs:
        spec(model, *each)
    check_split(model, held)


def test_onnx_specs_name_the_devices_of_a_stage(check_split):
    model = spec(pin(block(), **{"first/MatMul": 0}), 0, "up", [1, 2], {1: 2})
    check_split(model, [0, 1 / 2, 1 / 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("down", [0, 1]), '"down": the node has no such input or output'),
        (("up", [0, 1], {2: 2}), '"up": axis 2 is out of range for rank 2'),
        (("up", [0, 1], {1: 3}), '"up": has 3 shards, but 2 devices or groups'),
        (("up", [0, 1], {1: 0}), '"up": expected 1 to 4096 shards, got 0'),
        (("up", [0, 1, 2, 3], {1: 2, -1: 2}), '"up": is sharded twice along axis 1'),
        (("wide", [0, -1], {1: 2}), '"wide": there is no device or group -1'),
        (("wide", [0, -1], {1: 2}, {-1: []}), '"wide": the group -1 is empty'),
    ],
)
def test_a_bad_onnx_spec_is_refused(refusal, arguments, message):
    said = refusal(spec(block(), 0, *arguments))
    assert said == f'model.onnx: node "first/MatMul" (MatMul): sharding_spec of {message}'


@pytest.mark.parametrize("source", ["onnx", "plan"])
def test_shardings_outlive_state_and_other_flags(planned, plan_flag, run_module, source):
    nodes = "wide = MatMul(x, up); on = Relu(wide); y = MatMul(on, down); y_sum = Add(sum, y)"
    model = make_model(nodes, x=("rows", 192), sum=("rows", 192), up=UP, down=DOWN)
    flags = [*devices(2), "--state=sum:y_sum", "--keep=on", "--dim=rows=1..200:128"]
    if source == "plan":
        flags.append(plan_flag(shardings={"up": HALVES, "sum": HALVES}))
    else:
        spec(model, 0, "up", [0, 1], {1: 2})
    module, plan = planned(model, *flags)
    y, on = run_module(module, {"x": X})
    np.testing.assert_allclose(y, Y, atol=1e-4)
    np.testing.assert_allclose(on, np.maximum(X @ UP, 0), atol=1e-4)
    np.testing.assert_allclose(weights_held(plan), [0.5, 0.5], atol=0.02)


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_a_device_is_sent_only_its_rows(
    run_tool, compile_model, plan_flag, device_flags, kind, tmp_path, rows
):
    flags = [flag.replace("=", f"={name}=", 1) for name in "ab" for flag in device_flags(kind)]
    shardings = {"x": {"axis": 0, "on": ["a", "b"]}}
    module = compile_model(block(), *flags, plan_flag(shardings=shardings))
    np.save(tmp_path / "x.npy", X[:rows])
    files = ["--input=@x.npy", "--output=@y.npy", "--trace=trace.json"]
    run_tool("plait-run-module", f"--module={module}", *files, cwd=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), Y[:rows], atol=1e-4)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    sent = [event["args"]["bytes"] for event in events if event["name"] == "copy x"]
    assert sum(sent) == X[:rows].nbytes


def test_a_cpu_cuts_out_the_columns_of_another_device(run_tool, compile_model, plan_flag, tmp_path):
    flags = ["--device=a=cpu,threads=1", devices(2)[1], "--dim=rows=1..4096:1024"]
    module = compile_model(block(), *flags, plan_flag(shardings={"x": HALVES}))
    np.save(tmp_path / "x.npy", X)
    files = ["--input=@x.npy", "--output=@y.npy", "--trace=trace.json"]
    run_tool("plait-run-module", f"--module={module}", *files, cwd=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), Y, atol=1e-4)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    sent = [event["args"]["bytes"] for event in events if event["name"] == "copy x"]
    assert sent == [X.nbytes / 2]


def test_a_sharded_input_outlives_outlining(planned, plan_flag):
    nodes = "wide = MatMul(x, up); y = NonZero(wide)"
    flag = plan_flag(shardings={"x": {"axis": 0, "on": ["a", "b"]}})
    _, plan = planned(make_model(nodes, x=(64, 192), up=UP), *devices(2), flag)
    dispatches = dispatches_of(plan)
    held = {entry["device"] for entry in dispatches if "wide" in entry["nodes"]}
    assert held == {"a", "b"}
    assert any("joining shards" in entry["nodes"] for entry in dispatches)


@pytest.fixture
def mlir_block(tmp_path):
    def save(grid, sharding):
        up, down = (f'dense<"0x{w.tobytes().hex()}">' for w in (UP, DOWN))
        (tmp_path / "model.mlir").write_text(f"""
!Up = tensor<192x384xf32>
!Down = tensor<384x192xf32>
!X = tensor<?x192xf32>
!W = tensor<?x384xf32>
shard.grid @grid(shape = {grid})
func.func @main(%x: !X {{plait.name = "x"}}) -> !X {{
  %whole = arith.constant {up} : !Up
  %down = arith.constant {down} : !Down
  %columns = shard.sharding @grid split_axes = {sharding} : !shard.sharding
  %up = shard.shard %whole to %columns : !Up
  %first = arith.constant 0 : index
  %rows = tensor.dim %x, %first : !X
  %zeros = tensor.empty(%rows) : !W
  %wide = linalg.matmul ins(%x, %up : !X, !Up) outs(%zeros : !W) -> !W
  %on = arith.maximumf %wide, %zeros : !W
  %start = tensor.empty(%rows) : !X
  %y = linalg.matmul ins(%on, %down : !W, !Down) outs(%start : !X) -> !X
  return %y : !X
}}""")
        return tmp_path / "model.mlir"

    return save


@pytest.mark.parametrize(
    ("grid", "sharding", "held"),
    [
        ("?", "[[], [0]]", [1 / 3] * 3),
        ("2x2", "[[], [0]]", [1 / 2, 0, 1 / 2, 0]),
        (
            "2x2",
            "[[], [1, 0]] sharded_dims_offsets = [0, 48, 192, 288, 384]",
            [1 / 8, 1 / 4, 3 / 8, 1 / 4],
        ),
    ],
)
def test_the_shard_dialect_splits(check_split, mlir_block, grid, sharding, held):
    check_split(mlir_block(grid, sharding), held)


def test_a_loop_uses_a_sharding_from_outside(planned, run_module, tmp_path):
    (tmp_path / "loop.mlir").write_text("""
!X = tensor<?x192xf32>
shard.grid @grid(shape = 2)
func.func @main(%x: !X, %trips: index) -> !X {
  %rows = shard.sharding @grid split_axes = [[0]] : !shard.sharding
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %y = scf.for %trip = %zero to %trips step %one iter_args(%last = %x) -> !X {
    %split = shard.shard %last to %rows : !X
    %next = arith.addf %split, %split : !X
    scf.yield %next : !X
  }
  return %y : !X
}""")
    module, plan = planned(tmp_path / "loop.mlir", *devices(2))
    [y] = run_module(module, {"arg0": X, "arg1": np.array(3)})
    np.testing.assert_array_equal(y, X * 8)
    assert {entry["device"] for entry in dispatches_of(plan)} == {"a", "b"}


LAYERS = """
function main {
  %x = input f32[rows, 192]
  %trips = input i64[]
  %up = constant f32[192, 384] file "up.bin" at 0
  %down = constant f32[384, 192] file "down.bin" at 0
  read m = %trips[]
  call trip(0, m, %x, %up, %down) while 0 < m defines done
  %y = result f32[rows, 192]
  return %y
}

private function trip {
  arguments done, m
  %x = input f32[n, 192]
  %up = input f32[192, 384]
  %down = input f32[384, 192]
  call widen(%x, %up)
  %wide = result f32[n, 384]
  %y = compute f32[n, 192] (i, j) sum(k < 384) %wide[i, k] * %down[k, j]
  return i64(done + 1 < m), done + 1, %y
}

private function widen {
  %x = input f32[n, 192]
  %up = input f32[192, 384]
  %wide = compute f32[n, 384] (i, j) sum(k < 192) %x[i, k] * %up[k, j] then max(acc, 0.0)
  return %wide
}
"""


@pytest.mark.parametrize(
    ("shardings", "held", "rows_moved"),
    [({"up": HALVES}, 1 / 2, 2 * 5), ({"x": HALVES | {"axis": 0}}, 1, 0)],
    ids=["weights", "rows"],
)
def test_pieces_stay_put_through_a_loop_and_a_call(
    run_tool, planned, plan_flag, tmp_path, shardings, held, rows_moved
):
    UP.tofile(tmp_path / "up.bin")
    DOWN.tofile(tmp_path / "down.bin")
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "layers.pir").write_text(LAYERS)
    module, plan = planned(tmp_path / "layers.pir", *devices(2), plan_flag(shardings=shardings))
    np.testing.assert_allclose(weights_held(plan), [held] * 2, atol=0.02)

    moved = {}
    for trips in (0, 2, 5):
        files = ["--input=@x.npy", f"--input={trips}", "--output=@y.npy", "--trace=trace.json"]
        run_tool("plait-run-module", f"--module={module}", *files, cwd=tmp_path)
        expected = X
        for _ in range(trips):
            expected = np.maximum(expected @ UP, 0) @ DOWN
        np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, atol=1e-4)
        events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        moved[trips] = sum(event.get("args", {}).get("bytes", 0) for event in events)
    assert moved[5] - moved[2] == 3 * rows_moved * X[0].nbytes


@pytest.mark.parametrize(
    ("grid", "sharding", "message"),
    [
        ("?x?", "[[0]]", "at most one extent of its grid may be dynamic"),
        ("2", "[[1]]", "its grid has no axis 1 to split along"),
        ("2", "[[], [], [0]]", "axis 2 is out of range for rank 2"),
    ],
)
def test_a_bad_mlir_sharding_is_refused(refusal, mlir_block, grid, sharding, message):
    assert refusal(mlir_block(grid, sharding)).endswith(f"model.mlir:11:9: shard.shard: {message}")
