"""GPU code against the vendors' own tools, and against the limits of drivers."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from benchmarks import models, tools
from tests.onnx.graphs import make_model

MODELS = [
    name if name == "minilm" else pytest.param(name, marks=pytest.mark.slow)
    for name in models.NAMES
]


@pytest.fixture
def listings(compile_model, tmp_path):
    def dump(name, kind, extension):
        compile_model(models.fetch(name), f"--device={kind}", f"--dump={tmp_path}").unlink()
        files = sorted(tmp_path.rglob(f"*.{extension}"))
        assert files
        return files

    return dump


def find_ptxas():
    cache = (tools.tool_path("").parent / "CMakeCache.txt").read_text()
    found = re.search(r"^PLAIT_PTXAS:\w+=(.*)$", cache, re.MULTILINE)
    return found and shutil.which(found[1])


@pytest.mark.parametrize("name", MODELS)
def test_spirv_is_valid(listings, name):
    if not shutil.which("spirv-val"):
        pytest.skip("spirv-val is not installed")
    for file in listings(name, "vulkan", "spv"):
        assert tools.run_command(["spirv-val", "--target-env", "vulkan1.2", file]) == ""


def assert_no_spills(files):
    ptxas = find_ptxas()
    if not ptxas:
        pytest.skip("ptxas is not installed")
    for file in files:
        for architecture in ("sm_75", "sm_80", "sm_90"):
            command = [ptxas, "-v", f"-arch={architecture}", file, "-o", file.with_suffix(".o")]
            report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
            assert " 0 bytes stack frame, 0 bytes spill stores" in report, (file, architecture)


@pytest.mark.parametrize("name", MODELS)
def test_ptx_assembles_without_spills(listings, name):
    assert_no_spills(listings(name, "cuda", "ptx"))


def test_attention_with_the_widest_head_does_not_spill(compile_model, tmp_path):
    model = make_model("y = Attention(x, x, x)", 23, x=(1, 2, "m", 256))
    compile_model(model, "--device=cuda", f"--dump={tmp_path}")
    [file] = tmp_path.glob("*.ptx")
    assert_no_spills([file])


def test_a_very_deep_product_is_split(compile_model, run_module, kind):
    model = make_model("y = MatMul(a, b)", a=("m", "k"), b=("k", "n"))
    module = compile_model(model, f"--device={kind}", "--dim=k=1..1000000:8")
    inputs = {"a": np.ones((4, 720_000), np.float32), "b": np.ones((720_000, 4), np.float32)}
    assert run_module(module, inputs)[0].tolist() == [[720_000] * 4] * 4


def test_a_loop_that_the_driver_cuts_short_is_an_error(compile_model, run_module, device_flags):
    model = make_model("y = Softmax(x)", x=("m", "n"))
    module = compile_model(model, *device_flags("vulkan"), "--dim=m=1..100:100")
    try:
        [y], message = run_module(module, {"x": np.zeros((1, 2**25), np.float32)}), ""
    except tools.CommandError as error:
        y, message = None, str(error)
    print(message)
    assert "ended a kernel's loop early" in message or np.allclose(y * 2**25, 1)
