"""The guard against slower code. It counts, so it gives the same verdict on any machine."""

import pytest

from tests.models import figures
from tests.models.families import FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_costs_what_is_recorded(family):
    changed = figures.changes(family, figures.measure(family))
    assert not changed, f"shares of the record: {changed}. If that is meant, run {figures.COMMAND}"


def test_a_vae_decoder_whose_activations_are_not_fused_fails():
    """A value that is kept has to be written, as it is where fusion stops short."""
    changed = figures.changes("vae_decoder", figures.measure("vae_decoder", "--keep=Sigmoid_*"))
    assert changed["dispatches"] > 1
    assert changed["bytes_moved"] > 1


def test_a_vae_decoder_without_winograd_fails():
    changed = figures.changes("vae_decoder", figures.measure("vae_decoder", "--no-winograd"))
    assert changed["product_flops"] > 1
