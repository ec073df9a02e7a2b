"""Plans that are made without weights, and profiles that describe clusters."""

import copy
import dataclasses
import json
import re

import numpy as np
import onnx
import pytest

from benchmarks import llama, models, reference
from tests.onnx.graphs import make_model

H100 = models.ROOT / "samples" / "cluster" / "h100.json"
SMALL = llama.Size(layers=2, hidden=64, heads=4, kv_heads=2, feed_forward=96, vocabulary=1100)
HALVES = [f"--device={name}=cpu,threads=1,memory=private,budget=1GiB" for name in "ab"]
SPEEDS = {"product_rate": 1e11, "other_rate": 2e11, "bandwidth": 2e10, "launch": 0, "submit": 0}
SPEEDS["host"] = {"latency": 0, "bandwidth": None}
CLUSTER = {
    "format": "plait-profile",
    "version": 1,
    "network": {"latency": 1e-1, "bandwidth": 1e9},
    "hosts": [
        {
            "count": 2,
            "link": {"latency": 1e-3, "bandwidth": 1e10},
            "devices": [{"spec": "cuda,budget=1GiB", "count": 2, **SPEEDS}],
        },
        {"name": "spare", "devices": [{"spec": "slow=cpu,threads=1", **SPEEDS}]},
    ],
}
HOP = """
function main {{
  %x = input f32[4]
  %w = parameter f32[4]
  %a = compute f32[4] (i) %x[i] + %w[i] on 0
  %b = compute f32[4] (i) 3.0 * %a[i] on {}
  %c = compute f32[4] (i) %a[i] - %b[i] on 0
  return %c
}}
"""


@pytest.fixture
def plan_only(run_tool, tmp_path):
    """plan_only(model, flags...) gives the summary and the plan, which is in plan.json."""

    def run(model, *flags):
        path = tmp_path / "plan.json"
        done = run_tool("plait-compile", model, "--plan-only", f"--write-plan={path}", *flags)
        return done.stdout, json.loads(path.read_text())

    return run


@pytest.fixture
def saved(tmp_path):
    def save(name, contents):
        (tmp_path / name).write_text(contents if name.endswith(".pir") else json.dumps(contents))
        return tmp_path / name

    return save


@pytest.fixture
def decoder(tmp_path):
    llama.write_model(tmp_path / "llama.onnx", SMALL, np.float32)
    return tmp_path / "llama.onnx"


def test_a_plan_made_without_weights_compiles_with_them_as_predicted(
    plan_only, planned, run_module, decoder, tmp_path
):
    summary, plan = plan_only(decoder, *HALVES, "--placement=pipeline", "--dim=past=0..64:5")
    assert summary.startswith("Prediction")
    assert re.search(r"devices at work +2 of 2", summary)
    llama.write_weights(decoder)
    module, real = planned(decoder, f"--placement={tmp_path / 'plan.json'}")
    assert real == plan
    inputs = reference.make_inputs(decoder, {"batch": 2, "sequence": 3, "past": 5})
    expected = reference.expected_outputs(decoder, inputs)
    assert reference.worst_error(run_module(module, inputs), expected) <= reference.TOLERANCE


def test_memory_is_what_a_compilation_without_a_plan_checks(plan_only, planned, tmp_path):
    model = tmp_path / "llama.onnx"
    llama.write_model(model, dataclasses.replace(llama.SIZES["tiny"], layers=1), np.float32)
    _, plan = plan_only(model, "--device=cuda")
    llama.write_weights(model)
    _, real = planned(model, "--device=cuda")
    assert plan["functions"][0]["peak_bytes"] == real["functions"][0]["peak_bytes"]
    assert plan["functions"][0]["peak_bytes"]["device0"]["scratch"] > 0


@pytest.mark.parametrize("is_present", [False, True])
def test_the_plan_suits_weights_that_would_have_been_folded_away(
    plan_only, planned, tmp_path, is_present
):
    ones = np.ones((300, 300), np.float32)
    model = make_model("h = Mul(x, scale); y = MatMul(h, w)", x=(300, 300), scale=ones, w=ones)
    path, data = tmp_path / "ones.onnx", tmp_path / "ones.data"
    onnx.save(model, path, save_as_external_data=True, location=data.name)
    elements = data.read_bytes()
    data.write_bytes(elements if is_present else b"version https://git-lfs")
    _, plan = plan_only(path)
    data.write_bytes(elements)
    assert planned(path, f"--placement={tmp_path / 'plan.json'}")[1] == plan


def test_a_model_that_does_not_fit_is_refused(error_of, decoder, tmp_path):
    flags = ["--plan-only", "--device=cuda,budget=100KiB", f"--write-plan={tmp_path / 'plan.json'}"]
    message = error_of("plait-compile", decoder, *flags)
    assert re.search(r'device "device0": needs .* but its budget is 100.0 KiB', message)
    assert not (tmp_path / "plan.json").exists()


def test_only_a_plan_does_without_weights(error_of, decoder, tmp_path):
    output = f"--output={tmp_path / 'llama.plait'}"
    assert "llama.onnx.data: cannot open" in error_of("plait-compile", decoder, output)
    assert "makes no module" in error_of("plait-compile", decoder, output, "--plan-only")


@pytest.mark.parametrize("path", ["llama.onnx", "./llama.onnx"])
def test_weights_may_be_absent_from_the_working_folder(run_tool, decoder, path):
    done = run_tool("plait-compile", path, "--plan-only", cwd=decoder.parent)
    assert done.stdout.startswith("Prediction")


def test_an_absent_shape_is_refused(error_of, tmp_path):
    model = make_model("y = Reshape(x, shape)", x=(2, 3), shape=np.array([3, 2]))
    path = tmp_path / "reshape.onnx"
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    (tmp_path / "data").unlink()
    message = error_of("plait-compile", path, "--plan-only")
    assert 'initializer "shape": i64[2] may be a shape or axes' in message


def test_a_cluster_gives_its_devices_in_the_order_of_ranks(plan_only, saved):
    flag = f"--profile={saved('cluster.json', CLUSTER)}"
    summary, plan = plan_only(saved("hop.pir", HOP.format(2)), flag)
    cards = [f"host{h}.cuda{c}=cuda:{c},budget=1073741824" for h in (0, 1) for c in (0, 1)]
    assert plan["devices"] == [*cards, "spare0.slow0=cpu,threads=1"]
    assert re.search(r"transfers between hosts: 2 +32 B", summary)
    assert re.search(r"host0.cuda1, host1.cuda1 +2 +0 B +0 B +1.0 GiB", summary)


@pytest.mark.parametrize(("device", "seconds"), [(1, 2e-3), (2, 2e-1), (4, 2e-1)])
def test_a_hop_takes_the_link_between_its_ends(plan_only, saved, device, seconds):
    flag = f"--profile={saved('cluster.json', CLUSTER)}"
    _, plan = plan_only(saved("hop.pir", HOP.format(device)), flag)
    latency = plan["functions"][0]["predicted"]["latency_us"]
    assert latency == pytest.approx(seconds * 1e6, rel=0.01)


@pytest.mark.parametrize(("host", "seconds"), [(0, 2e-3), (1, 2e-1)])
def test_some_of_a_cluster_s_devices_are_found_by_name(plan_only, saved, host, seconds):
    flags = ["--device=host0.cuda0=cuda:0", f"--device=host{host}.cuda1=cuda:1"]
    flags.append(f"--profile={saved('cluster.json', CLUSTER)}")
    _, plan = plan_only(saved("hop.pir", HOP.format(1)), *flags)
    latency = plan["functions"][0]["predicted"]["latency_us"]
    assert latency == pytest.approx(seconds * 1e6, rel=0.01)


def test_a_device_is_charged_only_for_its_rows_of_an_input(plan_only, saved):
    slow = SPEEDS | {"host": {"latency": 0, "bandwidth": 4096}}
    host = CLUSTER["hosts"][0] | {"count": 1, "devices": [{"spec": "cuda", "count": 2, **slow}]}
    program = """function main {
      %x = input f32[4, 1024] sharded [0: 3 1] on 0 1
      %y = compute f32[4] (i) sum(k < 1024) %x[i, k]
      return %y
    }"""
    flag = f"--profile={saved('cluster.json', CLUSTER | {'hosts': [host]})}"
    _, plan = plan_only(saved("rows.pir", program), flag)
    busy = plan["functions"][0]["predicted"]["busy_us"]
    assert list(busy.values()) == pytest.approx([3e6, 1e6], rel=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.pop("network"), 'the key "network" is missing'),
        (lambda c: c["hosts"][0].pop("link"), 'hosts[0]: the key "link" is missing'),
        (lambda c: c["hosts"][0].update(count=0), "hosts[0].count: expected a whole number"),
        (lambda c: c["hosts"][0].update(count=4096), "a cluster has at most 4096 devices"),
        (lambda c: c["hosts"][1].update(name="a=b"), "hosts[1].name: expected a name"),
        (lambda c: c["hosts"][1].update(devices=[]), "hosts[1].devices: the list is empty"),
        (lambda c: c["hosts"][1].update(cuont=2), '"cuont" (did you mean "count"?)'),
        (
            lambda c: c["hosts"][1]["devices"][0].update(spec="cpu,arch=z80"),
            'hosts[1].devices[0].spec: unknown arch "z80"',
        ),
        (
            lambda c: c["hosts"][0]["devices"][0].update(spec="cuda:1023"),
            'hosts[0].devices[0]: device "host0.cuda1=cuda:1024": the index must be',
        ),
        (
            lambda c: c.update(
                hosts=[c["hosts"][1] | {"name": n, "count": 11} for n in ("a", "a1")]
            ),
            'hosts[1].devices[0]: an earlier device is also named "a10.slow0"',
        ),
    ],
)
def test_a_bad_cluster_is_refused_with_the_place(error_of, saved, change, message):
    cluster = copy.deepcopy(CLUSTER)
    change(cluster)
    flags = ["--plan-only", f"--profile={saved('cluster.json', cluster)}"]
    said = error_of("plait-compile", saved("hop.pir", HOP.format(1)), *flags)
    assert "cluster.json: " in said
    assert message in said


def test_the_sample_has_64_cards(plan_only, saved):
    _, plan = plan_only(saved("hop.pir", HOP.format(63)), f"--profile={H100}")
    assert len(plan["devices"]) == 64
    assert plan["devices"][-1].startswith("host7.card7=cuda:7,")


def test_state_is_not_charged_for_the_way_to_the_host(plan_only, decoder):
    def latency(*flags):
        _, plan = plan_only(decoder, "--device=cuda,slow_links=100", "--dim=sequence=1", *flags)
        return sum(part.get("predicted", {}).get("latency_us", 0) for part in plan["functions"])

    assert latency("--dim=past=0..4096:4096", "--state") < latency("--dim=past=0..4096:4096") / 10


@pytest.mark.slow
def test_70_billion_parameters_are_planned_for_64_cards_as_the_page_shows(run_tool, tmp_path):
    page = (models.ROOT / "docs" / "clusters.md").read_text()
    command, shown = re.search(r"```console\n\$ (.*?[^\\])\n(.*?)```", page, re.DOTALL).groups()
    llama.write_model(tmp_path / "llama.onnx", llama.SIZES["70b"])
    (tmp_path / "samples").symlink_to(models.ROOT / "samples")
    assert run_tool(*command.replace("\\\n", "").split(), cwd=tmp_path).stdout == shown
    plan = json.loads((tmp_path / "plan.json").read_text())
    peaks = [peak for part in plan["functions"] for peak in part.get("peak_bytes", {}).values()]
    assert len(plan["devices"]) == 64
    assert max(peak["total"] for peak in peaks) <= 72 << 30


def test_layers_that_are_lowered_once_give_the_module_that_lowering_each_does(
    compile_model, decoder, tmp_path
):
    llama.write_weights(decoder)
    # A tuning file is asked about every dispatch.
    (tmp_path / "empty.tuning").write_text("plait-tuning 1\n")
    each = compile_model(decoder, f"--tuning={tmp_path / 'empty.tuning'}")
    assert compile_model(decoder).read_bytes() == each.read_bytes()
