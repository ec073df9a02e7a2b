import itertools

import pytest


@pytest.fixture(scope="session")
def compile_text(compile_model, tmp_path_factory):
    """compile_text(IR, devices, flags...) gives a module for that many one-thread CPUs."""
    folder = tmp_path_factory.mktemp("sources")
    numbers = itertools.count()

    def run(text, devices, *flags):
        source = folder / f"{next(numbers)}.pir"
        source.write_text(text)
        return compile_model(source, *["--device=cpu,threads=1"] * devices, *flags)

    return run
