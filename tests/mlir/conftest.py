"""Fixtures that compile MLIR text, and call its functions."""

import itertools

import numpy as np
import pytest


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    """save(text) gives the path of a new file, model.mlir."""
    root = tmp_path_factory.mktemp("mlir")
    numbers = itertools.count()

    def run(text):
        path = root / str(next(numbers)) / "model.mlir"
        path.parent.mkdir()
        path.write_text(text)
        return path

    return run


@pytest.fixture(scope="session")
def build(save, compile_model, run_module):
    """build(text or path, flags...) gives call(arguments..., function="main"): a list of arrays."""

    def run(source, *flags):
        module = compile_model(save(source) if isinstance(source, str) else source, *flags)

        def call(*arguments, function="main"):
            inputs = {f"arg{n}": np.asarray(value) for n, value in enumerate(arguments)}
            return run_module(module, inputs, f"--function={function}")

        call.module = module
        return call

    return run


@pytest.fixture(scope="session")
def check(build, kind):
    """check(text, reference, arguments...) compares `main` with NumPy, for each tuple of them."""

    def run(text, reference, *cases):
        call = build(text, f"--device={kind}")
        for arguments in cases:
            with np.errstate(all="ignore"):
                expected = reference(*arguments)
            for n, (actual, wanted) in enumerate(zip(call(*arguments), expected, strict=True)):
                assert actual.shape == np.shape(wanted), f"result {n}"
                if actual.dtype.kind == "f":
                    np.testing.assert_allclose(actual, wanted, 2e-5, 2e-6, err_msg=f"result {n}")
                else:
                    np.testing.assert_array_equal(actual, wanted, err_msg=f"result {n}")

    return run


@pytest.fixture
def floats():
    """floats(extents...) gives a seeded f32 array."""
    random = np.random.default_rng(0)
    return lambda *shape: random.standard_normal(shape, np.float32)
