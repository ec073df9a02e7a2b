"""A slice of the sweep in random_graphs/."""

import pytest

from tests.onnx.random_graphs.sweep import check


@pytest.mark.parametrize("seed", range(60))
def test_on_a_cpu(seed):
    assert check(seed, []) is None


@pytest.mark.parametrize("seed", range(60, 80))
def test_spread_over_every_kind(seed, device_flags):
    flags = [*device_flags("cpu", "vulkan", "cuda"), f"--placement=random:{seed}"]
    assert check(seed, flags) is None
