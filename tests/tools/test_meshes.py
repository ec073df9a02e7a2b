"""What `auto` splits by itself. The profiles make small models look worth splitting."""

import json

import numpy as np
import onnx
import pytest

from benchmarks import llama, reference
from tests.onnx.graphs import make_model, weights

SIZE = llama.Size(layers=2, hidden=128, heads=8, kv_heads=4, feed_forward=512, vocabulary=1100)
STEP = ["--dim=batch=1", "--dim=sequence=1..8:4", "--dim=past=0..16:8"]


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    path = tmp_path_factory.mktemp("decoder") / "llama.onnx"
    llama.write_model(path, SIZE, np.float32)
    llama.write_weights(path)
    return path


@pytest.fixture
def profile_of(tmp_path):
    """profile_of(speeds on a host) gives the flag."""

    def write(*speeds, hosts=1, keys=""):
        devices = [
            {
                "spec": f"core{number}=cpu,threads=1,memory=private{keys}",
                **dict.fromkeys(["product_rate", "stream_rate"], speed * 1e8),
                **dict.fromkeys(["other_rate", "bandwidth"], speed * 1e10),
                "launch": 0,
                "submit": 1e-6,
                "host": {"latency": 0, "bandwidth": None},
            }
            for number, speed in enumerate(speeds)
        ]
        link = {"latency": 1e-5, "bandwidth": 1e9}
        profile = {
            "format": "plait-profile",
            "version": 1,
            "network": {"latency": 1e-3, "bandwidth": 1e8},
            "hosts": [{"count": hosts, "link": link, "devices": devices}],
        }
        (tmp_path / "profile.json").write_text(json.dumps(profile))
        return f"--profile={tmp_path / 'profile.json'}"

    return write


@pytest.fixture
def planned(compile_model, run_module, tmp_path):
    """planned(model, shapes, flags...) checks the results at each shape, and gives the plan."""

    def run(model, shapes, *flags):
        module = compile_model(model, *flags, f"--write-plan={tmp_path / 'plan.json'}")
        for extents in shapes:
            inputs = reference.make_inputs(model, extents)
            expected = reference.expected_outputs(model, inputs)
            error = reference.worst_error(run_module(module, inputs), expected)
            assert error <= reference.TOLERANCE, extents
        return json.loads((tmp_path / "plan.json").read_text())

    return run


def weight_shares(plan):
    held = [device["constants"] for device in plan["functions"][0]["peak_bytes"].values()]
    return [each / sum(held) for each in held]


def steps(*batches):
    return [{"batch": batch, "sequence": 3, "past": batch - 1} for batch in batches]


def test_a_decoder_is_split_by_columns_and_then_by_rows(planned, profile_of, decoder):
    plan = planned(decoder, steps(1), profile_of(1, 1), *STEP)
    assert plan["mesh"] == "weights split 2 ways"
    columns = [it["node"] for it in plan["chosen_shardings"] if "axis" in it["sharding"]]
    layer = {node.split("/")[-2] for node in columns if "layers.1/" in node}
    assert layer == {"q_proj", "k_proj", "v_proj", "gate_proj", "up_proj"}
    assert plan["functions"][0]["predicted"]["collectives"]["all-reduce"] == 2 * SIZE.layers
    assert weight_shares(plan) == pytest.approx([0.5, 0.5], abs=0.03)


def test_a_faster_device_gets_more(planned, profile_of, decoder):
    plan = planned(decoder, steps(1), profile_of(3, 1), *STEP)
    assert weight_shares(plan) == pytest.approx([0.75, 0.25], abs=0.03)


def test_a_batch_is_split_where_links_are_slow(planned, profile_of, decoder):
    flags = [profile_of(1, 1, hosts=2), "--dim=batch=1..8:2", *STEP[1:]]
    plan = planned(decoder, steps(1, 5), *flags)
    assert plan["mesh"] == "data split 2 ways, weights split 2 ways"


def test_hosts_become_stages_if_one_cannot_hold_the_weights(planned, profile_of, decoder):
    plan = planned(decoder, steps(1), profile_of(1, 1, hosts=2, keys=",budget=1100KiB"), *STEP)
    assert plan["mesh"] == "2 pipeline stages, weights split 2 ways"
    assert weight_shares(plan) == pytest.approx([0.25] * 4, abs=0.05)


def test_an_image_is_split_by_rows_where_there_are_too_few_channels(planned, profile_of, tmp_path):
    nodes = "a = Conv<pads=[1,1,1,1]>(x, w); b = Relu(a); y = Conv<strides=[2,2]>(b, w)"
    onnx.save(make_model(nodes, x=(1, 1, "h", 300), w=weights(1, 1, 3, 3)), tmp_path / "m.onnx")
    plan = planned(tmp_path / "m.onnx", [{"h": 3}, {"h": 40}], profile_of(1e-3, 1e-3))
    assert plan["mesh"] == "data split 2 ways"


LAYERS = """
function main {
  %x = input f32[1, 1024]
  %v = constant f32[1024, 1024] file "weights.bin" at 0
  %w = constant f32[1024, 1024] file "weights.bin" at 4194304
  call layer(%x, %v)
  %a = result f32[1, 1024]
  call layer(%a, %w)
  %y = result f32[1, 1024]
  return %y
}
private function layer {
  %x = input f32[1, 1024]
  %w = input f32[1024, 1024]
  %y = compute f32[1, 1024] (i, j) sum(k < 1024) %x[0, k] * %w[k, j]
  return %y
}
"""


def test_weights_that_are_passed_to_a_function_are_split(compile_model, run_module, tmp_path):
    model, path = tmp_path / "m.pir", tmp_path / "plan.json"
    devices = ["--device=cpu,threads=1,memory=private"] * 2
    x, (v, w) = weights(1, 1024), weights(2, 1024, 1024)
    model.write_text(LAYERS.replace("weights.bin", str(tmp_path / "weights.bin")))
    (tmp_path / "weights.bin").write_bytes(v.tobytes() + w.tobytes())
    module = compile_model(model, *devices, f"--write-plan={path}")
    assert reference.worst_error(run_module(module, {"x": x}), [x @ v @ w]) <= reference.TOLERANCE
    peaks = json.loads(path.read_text())["functions"][1]["peak_bytes"]
    assert [device["constants"] for device in peaks.values()] == [w.nbytes] * 2
    assert compile_model(model, f"--placement={path}").read_bytes() == module.read_bytes()


def test_a_short_call_is_not_worth_splitting(planned, profile_of, decoder):
    plan = planned(decoder, [], profile_of(200, 200), *STEP)
    assert plan["mesh"] == ""


def test_whole_operators_can_be_asked_for(planned, profile_of, decoder):
    plan = planned(decoder, [], profile_of(1, 1), *STEP, "--no-sharding")
    assert plan["mesh"] == ""
    assert plan["chosen_shardings"] == []


def test_a_plan_keeps_the_choice(compile_model, error_of, profile_of, decoder, tmp_path):
    path, profile = tmp_path / "plan.json", profile_of(2, 1)
    first = compile_model(decoder, profile, *STEP, f"--write-plan={path}")
    again = compile_model(decoder, profile, f"--placement={path}")
    assert first.read_bytes() == again.read_bytes()

    plan = json.loads(path.read_text())
    moved = [it | {"op": it["op"] + 3 * n} for n, it in enumerate(plan["chosen_shardings"])]
    path.write_text(json.dumps(plan | {"plait": "0.0.1", "chosen_shardings": moved}))
    compile_model(decoder, profile, f"--placement={path}", f"--write-plan={tmp_path / 'new.json'}")
    followed = json.loads((tmp_path / "new.json").read_text())
    assert followed["chosen_shardings"] == plan["chosen_shardings"]

    # An error has the place in the file, whatever was passed over before it.
    stray = moved[0] | {"sharding": moved[0]["sharding"] | {"on": ["a", "b"]}}
    chosen = [moved[0] | {"node": "gone"}, stray]
    path.write_text(json.dumps(plan | {"plait": "0.0.1", "chosen_shardings": chosen}))
    message = error_of("plait-compile", decoder, "-o", tmp_path / "m", f"--placement={path}")
    assert 'chosen_shardings[1]: there is no device "a"' in message

    plan["chosen_shardings"][2]["op"] = 10**6
    path.write_text(json.dumps(plan))
    message = error_of("plait-compile", decoder, "-o", tmp_path / "m", f"--placement={path}")
    assert "chosen_shardings[2]: op 1000000" in message
    assert 'remove "functions"' in message

    del plan["functions"]
    path.write_text(json.dumps(plan))
    compile_model(decoder, profile, f"--placement={path}", f"--write-plan={tmp_path / 'new.json'}")
    assert json.loads((tmp_path / "new.json").read_text())["mesh"] == "weights split 2 ways"
