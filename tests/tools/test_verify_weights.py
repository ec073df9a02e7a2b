"""Damage inside the weights is caught on request, and all other damage always."""

import numpy as np
import pytest

from tests.onnx.graphs import make_model

WEIGHTS = np.arange(1000, 2000, dtype=np.float32)


@pytest.fixture(scope="module")
def module(compile_model):
    return compile_model(make_model("y = Add(x, w)", x=(1000,), w=WEIGHTS))


def damage(module, contents, path):
    whole = bytearray(module.read_bytes())
    whole[whole.index(contents) + 1] ^= 1
    path.write_bytes(whole)
    return path


@pytest.mark.parametrize("tool", ["plait-run-module", "plait-dump-module"])
def test_weights_are_checked_on_request(run_tool, error_of, module, tmp_path, tool):
    def flags(path):
        return [path] if "dump" in tool else [f"--module={path}", "--input=1000xf32=1"]

    damaged = damage(module, WEIGHTS.tobytes(), tmp_path / "m.plait")
    run_tool(tool, *flags(module), "--verify_weights")
    run_tool(tool, *flags(damaged))
    assert error_of(tool, *flags(damaged), "--verify_weights") == (
        f'{damaged}: the module is damaged: segment "constants" fails its checksum'
    )


def test_code_is_always_checked(error_of, module, tmp_path):
    damaged = damage(module, b"\x7fELF", tmp_path / "m.plait")
    assert '"kernels" fails its checksum' in error_of("plait-run-module", f"--module={damaged}")
