"""Runs the Python examples of the manual. A page's blocks make one script, and the comment after a
`print` is what it prints."""

import importlib.util
import re
import shlex

import numpy as np
import onnx
import pytest

from benchmarks.models import ROOT

# What the pages call model.onnx.
MODEL = """<ir_version: 8, opset_import: ["" : 17]>
doubling (float[batch, 2] x) => (float[batch, 2] y) { y = Add(x, x) }
"""


@pytest.fixture
def folder(tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.float32([[1, 2]]))
    return tmp_path


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    ("page", "with_torch"),
    [
        ("README.md", False),
        ("docs/python.md", False),
        ("docs/python.md", True),
        ("docs/python-programs.md", False),
        ("docs/switching.md", False),
    ],
)
def test_the_examples_print_what_they_say(run_python, device_flags, folder, page, with_torch):
    if with_torch and importlib.util.find_spec("torch") is None:
        pytest.skip("PyTorch is not installed")
    blocks = [block for block in blocks_of(page, "python") if ("torch" in block) == with_torch]
    assert blocks
    script = "\n".join(blocks)
    if '"vulkan"' in script:
        device_flags("vulkan")
    expected = re.findall(r"^ *print\(.*\)  # (.*)$", script, re.MULTILINE)
    assert run_python(script, cwd=folder, may_warn=with_torch).splitlines() == expected


@pytest.mark.parametrize("page", ["README.md", "docs/switching.md"])
def test_the_tools_commands_run(run_tool, device_flags, folder, page):
    device_flags("vulkan")
    commands = re.findall(r"^plait-.*", "".join(blocks_of(page, "sh")), re.MULTILINE)
    for command in commands:
        run_tool(*shlex.split(command, comments=True), cwd=folder)
    assert np.load(folder / "y.npy").tolist() == [[2, 4]]
