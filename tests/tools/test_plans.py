"""Plans: written, read back, made by hand, refused and drawn."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from benchmarks import models
from tests.onnx.graphs import make_model, pin, weights

DEVICES = ("--device=near=cpu,threads=1", "--device=far=cpu,threads=1,memory=private")
NODES = "a = MatMul(x, w); b = Neg(a); c = Relu(b); y = MatMul(c, w)"
NAMES = ("first/MatMul", "first/Neg", "zweite/größer 層", "last/MatMul")
W = weights(8, 8)
STRAY = {"device": "fra", "nodes": []}


def layers(names=NAMES, nodes=NODES, w=W, **stages):
    model = make_model(nodes, x=("rows", 8), w=w)
    if stages:
        pin(model, **stages)
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    return model


def dispatches_of(plan):
    return plan["functions"][0]["dispatches"]


def homes(plan):
    return {node: entry["device"] for entry in dispatches_of(plan) for node in entry["nodes"]}


@pytest.fixture
def placement(tmp_path):
    """placement(plan) gives the flag for a plan, which is bytes or a value for JSON."""

    def save(plan):
        path = tmp_path / "given.json"
        path.write_bytes(plan if isinstance(plan, bytes) else json.dumps(plan).encode())
        return f"--placement={path}"

    return save


@pytest.fixture
def refusal(error_of, tmp_path):
    """refusal(model, flags...) gives the message, and checks that nothing was written."""

    def run(model, *flags):
        onnx.save(model, tmp_path / "model.onnx")
        before = set(tmp_path.iterdir())
        message = error_of("plait-compile", "model.onnx", "-o", "m.plait", *flags, cwd=tmp_path)
        assert set(tmp_path.iterdir()) == before
        return message

    return run


@pytest.mark.parametrize("how", ["auto", "pipeline", "random:3", {"*Neg": "far"}], ids=str)
def test_reading_a_plan_back_gives_the_same_module(planned, placement, how):
    flag = f"--placement={how}" if isinstance(how, str) else placement({"version": 1, "pins": how})
    flags = (*DEVICES, "--dim=rows=1..64:4", "--optimize-for=throughput")
    module, plan = planned(layers(), *flags, flag)
    for repeated in (flags, ()):
        again, plan_again = planned(layers(), *repeated, placement(plan))
        assert again.read_bytes() == module.read_bytes()
        assert plan_again == plan


def test_a_plan_states_sizes_time_and_the_memory_that_budgets_count(planned, placement, refusal):
    _, plan = planned(layers(), *DEVICES, "--placement=pipeline", "--dim=rows=1..64:4")
    [main] = plan["functions"]
    assert main["sizes"] == {"rows": {"for_time": 4, "for_memory": 64}}
    predicted = main["predicted"]
    assert predicted["latency_us"] >= max(predicted["busy_us"].values())
    assert predicted["pipelined_us"] >= max(predicted["busy_us"].values()) > 0

    peak = main["peak_bytes"]["far"]["total"]
    planned(layers(), DEVICES[0], f"{DEVICES[1]},budget={peak}", placement(plan))
    message = refusal(layers(), DEVICES[0], f"{DEVICES[1]},budget={peak - 1}", placement(plan))
    assert 'given.json: device "far": needs' in message


def test_pins_part_what_would_be_fused(planned, placement, run_module):
    pins = {"first/M*": "near", "*/Neg": "far", "*größer*": "near"}
    module, plan = planned(layers(), *DEVICES, placement({"version": 1, "pins": pins}))
    assert [homes(plan)[name] for name in NAMES[:3]] == ["near", "far", "near"]
    assert dispatches_of(plan)[1]["why"] == "pinned by */Neg"
    x = weights(3, 8)
    expected = np.maximum(-(x @ W), 0) @ W
    np.testing.assert_allclose(run_module(module, {"x": x})[0], expected, atol=1e-4)


def test_an_edited_plan_is_obeyed_even_with_new_weights(planned, placement):
    _, plan = planned(layers(), *DEVICES, "--placement=pipeline")
    for entry in dispatches_of(plan):
        entry["device"] = {"near": "far", "far": "near"}[entry["device"]]
    _, followed = planned(layers(w=W + 1), placement(plan))
    assert homes(followed) == homes(plan)
    assert {entry["why"] for entry in dispatches_of(followed)} == {"listed in the plan"}


def test_a_plan_from_a_windows_editor_reads_the_same(compile_model, placement):
    text = '{\n  "version": 1,\n  // by hand\n  "pins": {"zweite/größer 層": "far"}\n}\n'
    clean = compile_model(layers(), *DEVICES, placement(text.encode()))
    saved = text.replace("\n", "\r\n").encode("utf-8-sig")
    assert compile_model(layers(), *DEVICES, placement(saved)).read_bytes() == clean.read_bytes()


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ({"pins": {"third/*": "far"}}, 'pins["third/*"]: matches no node'),
        ({"pins": {"first": "far"}}, 'a whole name, as "*first*" does'),
        ({"pins": {"first/Neg*Neg": "far"}}, "matches no node"),
        ({"pins": {"first/*": "fra"}}, 'pins["first/*"]: there is no device "fra"'),
        ({"pins": {"first/*": 1}}, 'pins["first/*"]: expected a string, got 1'),
        ({"pins": {"*Neg": "far", "first/*": "near"}}, 'but the pin "*Neg" puts it on "far"'),
        ({"pins": {"last/*": "near"}}, '"last/MatMul" on "near", but the program puts it on "far"'),
        ({"pin": {}}, 'unknown key "pin" (did you mean "pins"?)'),
        ({"version": 2, "new": 1}, "needs a Plait that reads version 2 of its format"),
        ({"version": 2**64 - 1}, "version: expected a whole number from 1 to"),
        ({"plait": "99.0", "new": 1}, "digest (the plan is from Plait 99.0)"),
        ({"format": "plait-profile"}, "a profile goes to --profile"),
        ({"flags": ["--no-sharding", "--no-wino"]}, 'flags[1]: a plan has no flag "--no-wino"'),
        ({"flags": ["--weights=f8"]}, 'flags[0]: expected f32, f16 or int8, got "f8"'),
        ({"flags": ["--weights=f16", "--arithmetic=bf16"]}, "flags[1]: --weights and"),
        ({"devices": ["near=cpu", "far=cpu,arch=z80"]}, 'devices[1]: unknown arch "z80"'),
        ({"dimensions": ["rows=1..8", "rows"]}, "dimensions[1]: expected NAME=N"),
        ({"dimensions": ["rows=1..8", "rows=2"]}, 'dimensions[1]: names "rows" again'),
        (
            {"plait": "0.0.1", "functions": [{"name": "", "dispatches": [STRAY]}]},
            'functions[0].dispatches[0]: there is no device "fra"',
        ),
        ({"devices": ["near=cpu", "far=cuda"]}, "devices: the plan is for near=cpu, far=cuda, but"),
        ({"devices": ["tpu"]}, "devices[0]: "),
        ({"dimensions": ["rows=1..4"]}, "dimensions: the plan is for [rows=1..4], but"),
        ({"functions": []}, "functions: lists 0, and the program has 1"),
        ({"functions": [{"name": "main"}]}, 'functions[0]: the key "dispatches" is missing'),
        (b'{"version": 1, "pins": {"*": "far", "*": "near"}}', '"*" appears twice in "pins"'),
        (b'{"version": 1,\n}', "line 2, column 1"),
        ('{"version": 1}'.encode("utf-16"), "save it as UTF-8"),
        (b"{}", "is not a plan"),
        (b"", "is an empty file"),
    ],
)
def test_a_bad_plan_is_refused(refusal, placement, plan, expected):
    flag = placement(plan if isinstance(plan, bytes) else {"version": 1} | plan)
    message = refusal(layers(y=3), *DEVICES, "--dim=rows=1..8", flag)
    assert "given.json: " in message
    assert expected in message


def test_a_plan_from_another_release_is_followed_by_its_nodes(planned, placement, refusal):
    _, plan = planned(layers(), *DEVICES)
    plan |= {"plait": "0.0.1", "model": "of another importer"}
    # That release fused nothing, and did not import the Neg as work.
    wanted = {NAMES[0]: "far", NAMES[2]: "far", NAMES[3]: "near"}
    plan["functions"] = [
        {"name": "other", "dispatches": [{"nodes": [n], "device": d} for n, d in wanted.items()]}
    ]
    _, followed = planned(layers(), placement(plan))
    assert homes(followed) == wanted | {NAMES[1]: "far"}
    assert "another model" in refusal(layers("abcd"), placement(plan))


def test_another_release_may_have_pinned_work_elsewhere(planned, placement):
    _, plan = planned(layers(y=1), *DEVICES)
    dispatches_of(plan)[-1]["device"] = "near"
    _, followed = planned(layers(y=1), placement(plan | {"plait": "0.0.1"}))
    assert homes(followed)[NAMES[3]] == "far"


def test_another_release_may_have_had_work_for_more_nodes(planned, placement, run_tool, tmp_path):
    gone = {"axis": 0, "on": ["near", "far"]}
    plan = {"version": 1, "plait": "0.0.1", "pins": {"*Neg": "far", "old": "far"}}
    flag = placement(plan | {"shardings": {"older": gone}})
    onnx.save(layers(), tmp_path / "model.onnx")
    said = run_tool("plait-compile", tmp_path / "model.onnx", "--plan-only", *DEVICES, flag).stderr
    assert 'pins["old"] now matches no work' in said
    assert 'shardings["older"] now matches no work' in said
    module, followed = planned(layers(), *DEVICES, flag)
    assert (followed["pins"], followed["shardings"]) == ({"*Neg": "far"}, {})
    assert planned(layers(), placement(followed))[0].read_bytes() == module.read_bytes()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([], ["--optimize-for=throughput", "--no-sharding", "--weights=int8"]),
        (["--optimize-for=latency", "--weights=f32"], ["--optimize-for=latency", "--no-sharding"]),
    ],
)
def test_a_plan_s_flags_apply_unless_others_are_given(planned, placement, given, expected):
    flags = ["--weights=int8", "--optimize-for=throughput", "--no-sharding"]
    _, followed = planned(layers(), placement({"version": 1, "flags": flags}), *given)
    assert followed["flags"] == ["--placement=PLAN", *expected]


@pytest.mark.parametrize(
    ("key", "entry"),
    [
        ("dimensions", "cols=2"),
        ("dimensions", "cols=2..4"),
        ("flags", "--donate=z"),
        ("flags", "--state=z:y"),
    ],
)
def test_an_error_says_if_the_plan_gave_the_flag(refusal, placement, key, entry):
    message = refusal(layers(), placement({"version": 1, key: [entry]}))
    assert re.search(rf"comes from the {key} of .*given.json\)$", message)


def test_a_name_that_looks_like_a_flag_stays_a_name(planned, placement):
    model = layers()
    model.graph.input[0].name = model.graph.node[0].input[0] = "x --weights=int8"
    module, plan = planned(model, "--donate=x --weights=int8")
    assert planned(model, placement(plan))[0].read_bytes() == module.read_bytes()


def test_the_page_describes_every_key(planned):
    page = (models.ROOT / "docs" / "plans.md").read_text()
    _, plan = planned(layers(), *DEVICES, "--dim=rows=1..8")
    keys = set(re.findall(r'"(\w+)":', json.dumps(plan))) - {"near", "far", "rows"}
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_a_written_plan_is_never_bent(planned, placement, refusal):
    _, plan = planned(layers(y=1), *DEVICES)
    assert "another model" in refusal(layers(NAMES[::-1]), placement(plan))
    other = layers(nodes=NODES.replace("Neg", "Abs"))
    assert "another model" in refusal(other, placement(plan))
    stale = plan | {"pins": {"*Neg": "far"}}
    assert 'remove "functions"' in refusal(layers(y=1), placement(stale))
    dispatches_of(plan)[-1]["device"] = "near"
    assert 'on "near", but it is pinned to "far"' in refusal(layers(y=1), placement(plan))
    dispatches_of(plan).pop()
    assert "functions[0].dispatches: lists" in refusal(layers(y=1), placement(plan))


def test_a_plan_replaces_no_other_file(placement, refusal):
    given = placement({"version": 1})
    assert "replace the input" in refusal(layers(), given, "--write-plan=given.json")
    assert "replace the input" in refusal(layers(), "--draw-plan=model.onnx")
    assert "need a file each" in refusal(layers(), "--write-plan=p", "--draw-plan=./p")
    assert "--stop-after" in refusal(layers(), "--write-plan=p", "--stop-after=fuse")


def test_a_drawing_shows_devices_and_crossings_and_keeps_names_as_text(compile_model, tmp_path):
    names = ('a"]; b [label="', "<b>&lt;\\N", "größer\n層", "last")
    path = tmp_path / "plan.dot"
    model = layers(names, a=0, b=1, c=1, y=0)
    compile_model(model, *DEVICES, "--dim=rows=4", f"--draw-plan={path}")
    assert path.read_text().count("fillcolor") == 3
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    svg = ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg", path]))
    texts = {text.text.strip() for text in svg.findall(".//{*}text")}
    assert {names[0], "<b>&lt;\\\\N", "größer\\x0a層", "a: 128 B", "c: 128 B"} <= texts
    fills = [box.get("fill") for box in svg.findall(".//{*}g[@class='node']/{*}path")]
    assert fills[0] == fills[2] != fills[1]


def test_a_drawing_joins_a_collective_to_all_its_members(compile_model, tmp_path):
    source, path = tmp_path / "sum.pir", tmp_path / "plan.dot"
    source.write_text("""function main {
      %x = input f32[8, 2]
      %total = compute f32[8] (i) sum(j < 2) %x[i, j] sharded [1: 1 1] on 0 1
      %y = compute f32[8, 2] (i, j) %total[i] * f32(j) sharded [1: 1 1] on 0 1
      return %y
    }""")
    compile_model(source, *DEVICES, f"--draw-plan={path}")
    text = path.read_text()
    [node] = re.findall(r'(\w+) \[label="all-reduce\\ntotal: 32 B" shape=hexagon', text)
    device_of = dict(re.findall(r'(\w+) \[label="(near|far) ', text))
    senders = re.findall(rf"(\w+) -> {node} ", text)
    readers = re.findall(rf'{node} -> (\w+) \[label=" total: 32 B"', text)
    for partitions in (senders, readers):
        assert sorted(device_of[it] for it in partitions) == ["far", "near"]
    assert set(senders).isdisjoint(readers)


def with_control():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 18]>
      g (float[4, 64] x, int64 trips, bool p) => (float[4, 64] y) {
        [first] a = MatMul(x, w)
        [loop] y = Loop(trips, p, a) <body = b (int64 i, bool c, float[4, 64] h) => (bool d, e) {
          d = Identity(c)
          [if] e = If(p) <then_branch = t () => (u) { [product] u = MatMul(h, w) },
                          else_branch = f () => (v) { [flip] v = Neg(h) }>
        }>
      }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights(64, 64), "w"))
    return model


def test_control_flow_is_planned_and_drawn(planned, placement, tmp_path):
    path = tmp_path / "plan.dot"
    pins = placement({"version": 1, "pins": {"first": "far", "loop": "far"}})
    module, plan = planned(with_control(), *DEVICES, pins, f"--draw-plan={path}")
    assert 'label="repeat main.body' in path.read_text()
    main, *others = plan["functions"]
    assert "predicted" not in main
    places = {n: d["device"] for f in others for d in f["dispatches"] for n in d["nodes"]}
    assert places["loop/if/product"] == places["loop/if/flip"] == "far"
    peaks = {it["peak_bytes"]["far"]["constants"] for it in others if it["dispatches"]}
    assert peaks == {64 * 64 * 4}
    assert planned(with_control(), placement(plan))[0].read_bytes() == module.read_bytes()


@pytest.mark.parametrize("flags", [[], ["--no-winograd"], ["--state=x:z", "--copy-before-write"]])
def test_a_plan_keeps_its_flags_and_its_times_add_up(planned, placement, flags):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 18]>
      g (float[1, 64, 56, 56] x) => (float[1, 64, 56, 56] y, float[1, 64, 56, 56] z) {
        y = Conv <pads = [1, 1, 1, 1]> (x, w)
        z = Neg(x)
      }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights(64, 64, 3, 3), "w"))
    module, plan = planned(model, *flags)
    assert planned(model, placement(plan))[0].read_bytes() == module.read_bytes()
    for function in (it for it in plan["functions"] if it["dispatches"]):
        listed = sum(it["predicted_us"] for it in function["dispatches"])
        assert listed == pytest.approx(function["predicted"]["busy_us"]["device0"], abs=5)


def test_a_pin_with_nothing_left_to_place_is_refused(run_tool, placement, tmp_path):
    source = tmp_path / "model.pir"
    source.write_text("""function main { %x = input f32[4] %c = constant f32[4] [1, 2, 3, 4]
        %folded = compute f32[4] (i) %c[i] * 2.0
        %unused = compute f32[4] (i) %x[i] * 2.0
        %fused = compute f32[4] (i) %x[i] + %folded[i]
        %y = compute f32[4] (i) -%fused[i] return %y }""")

    def said(*nodes, status):
        flag = placement({"version": 1, "pins": dict.fromkeys(nodes, "far")})
        flags = "-o", tmp_path / "out.plait", *DEVICES, flag
        return run_tool("plait-compile", source, *flags, status=status).stderr

    assert "pins" not in said("fused", "y", status=0)
    for node in ("folded", "unused"):
        assert f'pins["{node}"]: what it matches was simplified away' in said(node, status=2)
