"""What each release wrote or offered still works. Never edit a release's folder to pass these."""

import json
import os
import platform
import re
from pathlib import Path

import pytest

from tests.stored import interface, record

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/calls.flags"))
CALLS = ["--parameters=up.safetensors", "--flagfile=calls.flags"]


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, monkeypatch):
    monkeypatch.chdir(request.param)
    return request.param


@pytest.fixture
def x86_64():
    if platform.machine() != "x86_64":
        pytest.skip("the stored CPU code is for x86-64")


def test_some_release_is_stored():
    assert RELEASES


def test_modules_give_their_results(release, kind, run_tool, error_of, request):
    if kind == "cpu":
        request.getfixturevalue("x86_64")
    module = f"--module={'x86-64' if kind == 'cpu' else kind}.plait"
    printed = run_tool("plait-run-module", module, "--verify_weights", *CALLS).stdout
    assert printed.count("EXEC @") == 5
    past_the_end = ["--function=pick", "--input=1xf16=1", "--input=i64=1"]
    assert "no such element" in error_of("plait-run-module", module, CALLS[0], *past_the_end)


def test_a_plan_is_followed(release, x86_64, run_tool, tmp_path):
    module = tmp_path / "m.plait"
    run_tool("plait-compile", "program.pir", "-o", module, "--placement=x86-64.plan.json")
    assert run_tool("plait-run-module", f"--module={module}", *CALLS).stdout.count("EXEC @") == 5


def test_a_plan_keeps_its_chosen_shardings(release, run_tool, tmp_path):
    flags = ["--plan-only", "--placement=split.plan.json", f"--write-plan={tmp_path / 'p.json'}"]
    run_tool("plait-compile", "split.pir", *flags)
    peaks = json.loads((tmp_path / "p.json").read_text())["functions"][0]["peak_bytes"]
    assert [device["constants"] >> 20 for device in peaks.values()] == [16, 16]


def test_profiles_are_read(release, run_tool):
    pair = ["--device=cpu,threads=1,memory=private"] * 2
    plan = ["plait-compile", "split.pir", "--plan-only"]
    assert " of 2" in run_tool(*plan, *pair, "--profile=profile.json").stdout
    assert " of 64" in run_tool(*plan, "--profile=cluster.json").stdout


def test_a_tuning_file_is_read(release, x86_64, run_tool, tmp_path):
    flags = "-o", tmp_path / "m.plait", record.TUNED_DEVICE, "--tuning=cpu.tuning"
    said = run_tool("plait-compile", "split.pir", *flags).stderr
    used, stored = map(int, re.search(r"used (\d+) of (\d+) tuned", said).groups())
    assert stored == len(Path("cpu.tuning").read_text().splitlines()[1:]) > 0
    # Another release may form other kernels.
    assert used == stored or release.name != record.this_release()


@pytest.mark.parametrize("part", interface.PARTS)
def test_the_interface_has_only_grown(release, part):
    promised = (release / f"{part}.interface").read_text().splitlines()
    assert promised
    assert sorted(set(promised) - set(interface.PARTS[part]())) == []


@pytest.mark.parametrize("device", record.DEVICES.values())
def test_compiling_again_on_one_core_gives_the_same_bytes(device, run_tool, tmp_path):
    flags = [record.HERE / "program.pir", *[f"--device={device}"] * 2]
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    run_tool("plait-compile", *flags, "-o", tmp_path / "first.plait")
    run_tool("plait-compile", *flags, "-o", tmp_path / "second.plait", prefix=one_core)
    assert (tmp_path / "first.plait").read_bytes() == (tmp_path / "second.plait").read_bytes()
