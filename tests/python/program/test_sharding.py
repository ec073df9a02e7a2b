"""Traced values and weights that are split among devices."""

import json

import numpy as np
import pytest
from plait import program as pp
from plait.program import Spec

UP, DOWN = np.random.default_rng(0).standard_normal((2, 320, 320), np.float32) / 16
X = UP[:5]


def block(*where, **more):
    return lambda x: np.maximum(x @ pp.shard(UP, *where, **more), 0) @ DOWN


def on_a_grid(x):
    grid = [[0, 1], [2, 3]]
    return block((None, 1), grid, shares=(None, [4, 1]))(pp.shard(x, (0, None), grid))


@pytest.mark.parametrize(
    ("function", "held"),
    [
        (block(-1, ["a", "b"]), [0.5, 0.5]),
        (block(1, [2, 0, 1], shares=[3, 1, 1], by=32), [0.2, 0.2, 0.6]),
        (on_a_grid, [0.8, 0.2, 0.8, 0.2]),
        (lambda x: np.maximum(pp.shard(x, 0, [0, 1]) @ UP, 0) @ DOWN, [1, 1]),
    ],
)
def test_each_device_has_its_share(function, held, run_tool, tmp_path):
    devices = dict.fromkeys("abcd"[: len(held)], "cpu,threads=1,memory=private")
    traced = pp.trace(function, Spec(("rows", 320)), device=devices)
    np.testing.assert_allclose(traced(X), function(X), atol=1e-4)

    (tmp_path / "program.pir").write_text(traced.program.text())
    (tmp_path / "constants.bin").write_bytes(UP.tobytes() + DOWN.tobytes())
    flags = [f"--device={name}={spec}" for name, spec in devices.items()]
    run_tool("plait-compile", "program.pir", "-o", "m", "--write-plan=p", *flags, cwd=tmp_path)
    [main] = json.loads((tmp_path / "p").read_text())["functions"]
    constants = [device["constants"] / (2 * UP.nbytes) for device in main["peak_bytes"].values()]
    assert constants == pytest.approx(held, abs=0.03)


def test_numbered_devices_need_no_declaration_and_a_pin_gives_way():
    def function(x):
        with pp.device(0):
            return pp.shard(x, 0, [1, 2]) + 1

    traced = pp.trace(function, Spec(("rows", 320)))
    np.testing.assert_array_equal(traced(X), X + 1)
    assert len(traced.program.context.devices) == 3


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (block(2, [0, 1]), "axis 2 is out of range for rank 2"),
        (block((1, -1), [[0], [1]]), "axis 1 is split twice"),
        (block((0, 1), [0, 1]), "on, shares and by must each suit the 2 axes"),
        (block(1, [0, 1], shares=[1]), "axis 1 has 1 shares for 2 pieces"),
        (block(1, [0, 1], shares=[0, 0]), "shares must be from 0"),
        (block(1, [0, 1], by=0), "pieces cannot start at multiples of 0"),
        (block(1, []), "expected 1 to 4096 devices"),
        (block(1, [0, -1]), "a device is a name, or a number"),
        (block(1, [0, "far"]), "there is no device 'far'"),
    ],
)
def test_a_bad_sharding_names_its_line(function, message):
    with pytest.raises(ValueError, match=rf"test_sharding.py:\d+: {message}"):
        pp.trace(function, Spec(("rows", 320)))(X)
