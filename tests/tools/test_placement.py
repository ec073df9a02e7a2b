"""Automatic placement through the tools: budgets, profile files and plait-calibrate."""

import json
import re

import numpy as np
import onnx
import pytest

from benchmarks import models, reference

WIDTH = 256
LAYERS = 12
WEIGHTS = np.random.default_rng(0).standard_normal((LAYERS, WIDTH, WIDTH)).astype(np.float32) / 16
X = np.random.default_rng(1).standard_normal((8, WIDTH)).astype(np.float32)
TWO_DEVICES = ("--device=cpu", "--device=cpu,memory=private")


@pytest.fixture(scope="module")
def tower(tmp_path_factory):
    """A chain of products, with 3 MiB of weights."""
    make = onnx.helper
    graph = make.make_graph(
        [make.make_node("MatMul", [f"v{i}", f"w{i}"], [f"v{i + 1}"]) for i in range(LAYERS)],
        "tower",
        [make.make_tensor_value_info("v0", onnx.TensorProto.FLOAT, X.shape)],
        [make.make_tensor_value_info(f"v{LAYERS}", onnx.TensorProto.FLOAT, X.shape)],
        [onnx.numpy_helper.from_array(weight, f"w{i}") for i, weight in enumerate(WEIGHTS)],
    )
    path = tmp_path_factory.mktemp("tower") / "tower.onnx"
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 18)]), path)
    return path


@pytest.fixture
def devices_used(run_tool, tower, tmp_path):
    def place(*flags):
        run_tool("plait-compile", tower, "-o", tmp_path / "out.pir", "--stop-after=place", *flags)
        return set(map(int, re.findall(r"\bon (\d+)", (tmp_path / "out.pir").read_text())))

    return place


def profile_text(*specs_and_rates):
    link = {"latency": 1e-6, "bandwidth": None}
    devices = [
        {"spec": spec, "product_rate": rate, "other_rate": rate, "bandwidth": rate}
        | {"launch": 0, "submit": 0, "host": link, "links": [link] * len(specs_and_rates)}
        for spec, rate in specs_and_rates
    ]
    return json.dumps({"format": "plait-profile", "version": 1, "devices": devices}, indent=1)


SECOND_IS_FAST = profile_text(("cpu", 1e9), ("cpu,memory=private", 1e11))


def test_the_goal_decides_whether_a_chain_is_split(devices_used):
    assert devices_used(*TWO_DEVICES, "--no-sharding") == {0}
    assert devices_used(*TWO_DEVICES, "--optimize-for=throughput") == {0, 1}


@pytest.mark.parametrize("goal", ["latency", "throughput"])
@pytest.mark.parametrize("budgets", [(1300, 1300, 1300), (400, 2400, 700)])
def test_budgets_steer_placement(compile_model, run_module, tower, goal, budgets):
    flags = [f"--device=cpu,memory=private,budget={kib}KiB" for kib in budgets]
    # A device refuses to allocate beyond its budget, so a run that ends has stayed inside.
    (result,) = run_module(compile_model(tower, *flags, f"--optimize-for={goal}"), {"v0": X})
    np.testing.assert_allclose(result, np.linalg.multi_dot([X, *WEIGHTS]), atol=1e-3)


def test_a_budget_that_packing_breaks_gets_another_placement(compile_model, tmp_path):
    # Each weight is padded from 4 columns to a whole vector, which placement cannot foresee.
    text = "function main { %x = input f32[8, 4096]\n"
    for i in range(8):
        text += f"""%w{i} = parameter f32[4096, 4]
            %y{i} = compute f32[8, 4] (i, j) sum(k < 4096) %x[i, k] * %w{i}[k, j]\n"""
    source, plan = tmp_path / "narrow.pir", tmp_path / "plan.json"
    source.write_text(text + f"return {', '.join(f'%y{i}' for i in range(8))} }}")
    devices = "--device=cpu,arch=x86-64-v4,budget=1MiB", "--device=cpu,arch=x86-64-v4,slow=1000"
    compile_model(source, *devices, f"--write-plan={plan}")
    (function,) = json.loads(plan.read_text())["functions"]
    assert {dispatch["device"] for dispatch in function["dispatches"]} == {"device0", "device1"}


def test_a_software_gpu_is_not_taken_for_a_card(run_tool, tmp_path):
    if not re.search(r"vulkan:0.*software", run_tool("plait-run-module", "--list_devices").stdout):
        pytest.skip("the first Vulkan device is not a software one")
    source = tmp_path / "square.pir"
    source.write_text("""function main { %x = input f32[4096, 4096]
        %y = compute f32[4096, 4096] (i, j) sum(k < 4096) %x[i, k] * %x[k, j] return %y }""")
    for cpu, device in (("cpu,threads=1", "on 0"), ("cpu,threads=1,arch=x86-64-v3", "on 1")):
        flags = "--pass=place", f"--device={cpu}", "--device=vulkan"
        result = run_tool("plait-opt", source, *flags)
        assert device in result.stdout
        assert ("is software" in result.stderr) == (device == "on 0")


def test_measured_peaks_are_those_of_the_plan(compile_model, run_tool, tower, tmp_path):
    flags = ["--device=cpu,threads=1,memory=private,budget=1300KiB"] * 3
    module = compile_model(tower, *flags, f"--write-plan={tmp_path}/plan.json")
    once = "--benchmark_min_time=1x", "--benchmark_format=json"
    printed = run_tool("plait-benchmark-module", f"--module={module}", *once).stdout
    (report,) = json.loads(printed)["benchmarks"]
    planned = json.loads((tmp_path / "plan.json").read_text())["functions"][0]["peak_bytes"]
    for device, peak in planned.items():
        assert peak["constants"] < report[f"peak_on_{device}"] <= peak["total"]


@pytest.mark.parametrize("count", [1, 2])
def test_budgets_that_cannot_be_met_say_what_is_needed(error_of, tower, tmp_path, count):
    flags = ["--device=cpu,memory=private,budget=1300KiB"] * count
    message = error_of("plait-compile", tower, "-o", tmp_path / "out.plait", *flags)
    assert re.search(r'device "device\d": needs .* but its budget is 1.3 MiB.*the largest', message)


@pytest.mark.slow
def test_bert_base_runs_on_three_devices_that_each_hold_less(compile_model, run_module):
    bert = models.fetch("bert-base")
    module = compile_model(bert, *["--device=cpu,memory=private,budget=200MiB"] * 3)
    inputs = reference.make_inputs(bert, {})
    expected = reference.expected_outputs(bert, inputs)
    assert reference.worst_error(run_module(module, inputs), expected) <= reference.TOLERANCE


@pytest.mark.parametrize(
    "text", [SECOND_IS_FAST, "\ufeff" + SECOND_IS_FAST.replace("\n", "\r\n")], ids=["lf", "crlf"]
)
def test_a_profile_steers_placement(devices_used, tmp_path, text):
    path = tmp_path / "profile.json"
    path.write_bytes(text.encode())
    assert devices_used(*TWO_DEVICES, f"--profile={path}") == {1}
    reordered = ("--device=far=cpu,memory=private,budget=1GiB", "--device=cpu+vulkan")
    assert devices_used(*reordered, f"--profile={path}") == {0}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (SECOND_IS_FAST, "", "is an empty file, not a profile"),
        ('"launch": 0,', '"launch": 0, /* or */ "launch": 1,', 'the key "launch" appears twice'),
        (SECOND_IS_FAST, "[1]", "is not a profile"),
        ('"version": 1,', '"version": 1', "line 4"),
        ('"version": 1', '"version": 2', "needs a Plait that reads version 2 of its format"),
        ('"version": 1', '"version": "1"', "version: expected a whole number from 1 to"),
        ('"launch": 0,', "", 'devices[0]: the key "launch" is missing'),
        ('"launch"', '"lunch"', 'devices[0]: unknown key "lunch" (did you mean "launch"?)'),
        ('"submit": 0', '"submit": -1', "devices[0].submit: expected a time in seconds"),
        ('"submit": 0', '"submit": 1e999', "overflow"),
        ('"bandwidth": null', '"bandwidth": 0', "devices[0].host.bandwidth: expected a rate"),
        ('"links": [', '"links": [{"latency": 0, "bandwidth": 1},', "each of the 2 devices, got 3"),
        ('"cpu"', '"tpu"', 'devices[0].spec: device "tpu": unknown kind'),
        ('"cpu"', '"cuda"', 'has no entry "cpu" for device "device0"'),
    ],
    ids=range(14),
)
def test_a_bad_profile_is_refused(error_of, tower, tmp_path, old, new, words):
    path = tmp_path / "profile.json"
    path.write_text(SECOND_IS_FAST.replace(old, new, 1))
    flags = ("-o", tmp_path / "out.plait", *TWO_DEVICES, f"--profile={path}")
    message = error_of("plait-compile", tower, *flags)
    assert message.startswith(f"{path}: ")
    assert words in message


def test_a_profile_may_have_comments(devices_used, tmp_path):
    path = tmp_path / "profile.json"
    path.write_text(SECOND_IS_FAST)
    plain = devices_used(*TWO_DEVICES, f"--profile={path}")
    path.write_text(f"\ufeff// Edited.\n{SECOND_IS_FAST} /* The end. */")
    assert devices_used(*TWO_DEVICES, f"--profile={path}") == plain


def test_the_output_may_not_replace_the_profile(error_of, tower, tmp_path):
    path = tmp_path / "profile.json"
    path.write_text(SECOND_IS_FAST)
    assert "would replace" in error_of("plait-compile", tower, "-o", path, f"--profile={path}")


def test_calibration_gives_a_profile_that_the_compiler_takes(run_tool, devices_used, tmp_path):
    path = tmp_path / "profile.json"
    run_tool("plait-calibrate", *TWO_DEVICES, "-o", path)
    shared, private = json.loads(path.read_text())["devices"]
    assert shared["host"]["bandwidth"] is None
    assert private["host"]["bandwidth"] > 0
    assert private["links"][0]["bandwidth"] > 0
    assert devices_used(*TWO_DEVICES, f"--profile={path}")


def test_calibrating_an_absent_device_leaves_no_file(error_of, tmp_path):
    assert "cuda" in error_of("plait-calibrate", "--device=cuda:99", "-o", tmp_path / "p.json")
    assert not list(tmp_path.iterdir())
    assert "no output is given" in error_of("plait-calibrate")
