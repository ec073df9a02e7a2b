"""Nothing is public by accident, and all that is public is documented."""

import importlib
import inspect
import pickle
import pkgutil

import plait
import pytest

from benchmarks.models import ROOT

PAGES = {
    "plait": ["python.md", "switching.md"],
    "plait.backend": ["switching.md"],
    "plait.program": ["python-programs.md"],
}


def test_the_public_modules_are_those_of_the_manual():
    found = {module.name for module in pkgutil.iter_modules(plait.__path__, "plait.")}
    assert {name for name in found if "._" not in name} == PAGES.keys() - {"plait"}


@pytest.mark.parametrize("name", PAGES)
def test_each_public_name_is_in_the_manual(name):
    manual = "".join((ROOT / "docs" / page).read_text() for page in PAGES[name])
    assert [it for it in importlib.import_module(name).__all__ if it not in manual] == []


@pytest.mark.parametrize("name", ["plait", "plait.program"])
def test_all_that_looks_public_is_so_and_has_a_docstring(name):
    module = importlib.import_module(name)
    shown = {it for it in vars(module) if not it.startswith("_")} - {"backend", "program"}
    assert shown == set(module.__all__)
    assert [it for it in shown if not inspect.getdoc(getattr(module, it))] == []


def test_a_pickle_names_no_private_module(affine):
    assert b"plait._" not in pickle.dumps([affine, affine.functions["main"], plait.DeviceError()])
