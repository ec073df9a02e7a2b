"""A small GPU check bundle, unpacked into an empty folder and run on software devices."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pytest
from safetensors.numpy import load_file

from benchmarks import models, tools
from benchmarks.bundle.arrival.weights import write_safetensors

pytestmark = pytest.mark.unsanitized("a sanitized bundle is past the limit on its size")

ONLY_CASES = [f"--skip={part}" for part in ("conformance", "drivers", "kernels", "models")]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory, device_flags):
    device_flags("cuda")
    folder = tmp_path_factory.mktemp("bundle")
    archive = folder / "bundle.tar.gz"
    flags = "--with-emulator", "--without=resnet-50", "--cases=ladder or rank_zero", "-o", archive
    subprocess.run(
        [sys.executable, "-m", "benchmarks.bundle.pack", *flags], cwd=models.ROOT, check=True
    )
    with tarfile.open(archive) as contents:
        contents.extractall(folder)
    return folder / "plait-gpu-check"


@pytest.fixture
def check(tmp_path):
    """check(bundle, flags..., status=N) gives the report as {(device, check): (verdict, detail)}.

    Python gets no packages, and the environment nothing but `variables`.
    """

    def run(bundle, *flags, status, **variables):
        command = [sys.executable, "-S", bundle / "check", *flags]
        result = subprocess.run(command, cwd=tmp_path, env=variables, check=False)
        text = (tmp_path / "plait-gpu-report.md").read_text()
        assert result.returncode == status, text
        rows = (line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| "))
        return {(device, name): tuple(rest) for device, name, *rest in rows}

    return run


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "a copy: to damage")


@pytest.mark.parametrize("kind", ["vulkan", "cuda"])
def test_every_part_runs(bundle, check, run_tool, kind):
    device = f"{kind}:0"
    listing = run_tool("plait-run-module", "--list_devices").stdout
    if not re.search(rf"^{device} .*\[software\]$", listing, re.MULTILINE):
        pytest.skip(f"{device} is not a software device")
    rows = check(bundle, "--emulate-cuda", f"--device={device}", status=0)
    for name in ("conformance", "driver tests", "numerical cases"):
        assert rows[device, name][0] == "passed"
    if kind == "cuda":
        assert rows[device, "streams and DLPack"][0] == "passed"
    for name in ("matmul 128^3", "whole_sum 128x1024", "minilm 1x7"):
        assert rows[device, name][0] == "software"
    verdict, reason = rows[device, "minilm 1x7, its baseline"]
    assert (verdict, reason[:24]) == ("skipped", "PyTorch is not installed")
    assert rows["any", "resnet-50"] == ("skipped", "left out when packing: by --without")


def test_conformance_runs_only_on_the_devices_that_it_is_given(bundle):
    command = [bundle / "bin/conformance_test", "--gtest_list_tests"]
    environment = {"LD_LIBRARY_PATH": str(bundle / "lib"), "PLAIT_SUBJECTS": "cpu,threads=3"}
    listing = subprocess.check_output(command, env=environment, text=True)
    subjects = set(re.findall(r"GetParam\(\) = (.*)", listing))
    assert subjects == {"cpu,threads=3", "(cpu,threads=3, cpu,threads=3)", "all"}


def test_programs_need_only_the_bundle_and_the_c_and_cpp_libraries(bundle):
    environment = os.environ | {"LD_LIBRARY_PATH": str(bundle / "lib")}
    for program in (bundle / "bin").iterdir():
        listing = subprocess.check_output(["ldd", program], env=environment, text=True)
        lines = (line for line in listing.splitlines() if "=>" in line and str(bundle) not in line)
        outside = {line.split()[0].partition(".")[0] for line in lines}
        assert outside <= {"libc", "libm", "libstdc++", "libgcc_s"}
        assert str(tools.tool_path("").parent / "test-bin").encode() not in program.read_bytes()


def test_failures_are_reported_and_stop_nothing(copy, check, tmp_path):
    cases = json.loads((copy / "manifest.json").read_text())["cases"]
    arrays = tools.load_arrays(copy / "cases/0.npy")
    arrays[-1] *= np.float32(1.001)
    tools.save_arrays(copy / "cases/0.npy", arrays)
    (copy / "cases/1.plait").unlink()
    (copy / "bin/conformance_test").write_text("#!/bin/sh\nkill -SEGV $$\n")
    (copy / "bin/cuda_driver_test").unlink()
    shutil.copy(copy / "kernels/full-cpu.plait", copy / "kernels/small.plait")

    flags = "--emulate-cuda", "--device=cuda:0", "--skip=models"
    rows = check(copy, *flags, status=1)
    assert rows["cuda:0", "numerical cases"][1].startswith(f"{len(cases) - 2} passed, 2 failed")
    for name in ("conformance", "drivers", "numerical cases", "matmul 128^3"):
        assert rows["cuda:0", name][0] == "FAILED"
    assert rows["cuda:0", "the driver's copy"][0] == "software"
    text = (tmp_path / "plait-gpu-report.md").read_text()
    assert "ended by SIGSEGV" in text
    assert f"{cases[0]['name']}\ncases/0: call 0, output" in text


def test_a_step_that_hangs_is_ended(copy, check, tmp_path):
    (copy / "bin/plait-replay").write_text("#!/bin/sh\nexec sleep 1000\n")
    rows = check(copy, "--emulate-cuda", "--device=cuda:0", "--seconds=1", *ONLY_CASES, status=1)
    assert rows["cuda:0", "numerical cases"][0] == "FAILED"
    assert "were not run: it ran out of time" in (tmp_path / "plait-gpu-report.md").read_text()


def test_no_device_is_not_a_success(bundle, check):
    rows = check(bundle, status=2, VK_DRIVER_FILES="none.json", CUDA_VISIBLE_DEVICES="")
    assert rows["vulkan", "all"][0] == rows["cuda", "all"][0] == "skipped"
    assert "NVIDIA's driver" in rows["cuda", "all"][1]


def test_seeded_weights_are_uniform_and_differ_by_name(tmp_path):
    weights = [{"name": name, "shape": [300, 200], "low": -0.5, "high": 1.5} for name in "ab"]
    write_safetensors(tmp_path / "weights", weights)
    a, b = load_file(tmp_path / "weights").values()
    assert a.shape == (300, 200)
    assert np.quantile(a, [0, 0.25, 0.5, 1]) == pytest.approx([-0.5, 0, 0.5, 1.5], abs=0.02)
    assert len(np.unique(a)) > 0.99 * a.size
    assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.02
