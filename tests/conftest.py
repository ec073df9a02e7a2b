"""Fixtures that run the built tools, which are in $PLAIT_BUILD_DIR/bin, or else build/bin.

benchmarks.reference makes inputs, gives ONNX Runtime's results, and says what matches them.

`cuda` is the emulated one, unless PLAIT_REAL_CUDA is set.
"""

import itertools
import re
import signal
import subprocess
import sys

import onnx
import pytest

from benchmarks import models, tools
from tests.sanitized.programs import WITHOUT_LEAK_CHECK


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the programs that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    tools.use_emulated_cuda()
    sys.path.insert(0, str(tools.build_folder() / "python"))


def pytest_collection_modifyitems(items):
    sanitizer = tools.build_setting("PLAIT_SANITIZER")
    for item in items:
        for mark in item.iter_markers("unsanitized"):
            if sanitizer and mark.kwargs.get("only", "") in sanitizer:
                item.add_marker(pytest.mark.skip(f"under -fsanitize={sanitizer}: {mark.args[0]}"))


@pytest.fixture(scope="session")
def device_flags(run_tool):
    """device_flags(kinds...) gives a device of each kind, or skips the test if one is absent.

    They all have memory of their own.
    """
    listing = run_tool("plait-run-module", "--list_devices").stdout

    def flags(*kinds):
        for kind in kinds:
            if f"{kind}:0" not in listing:
                pytest.skip(f"this machine has no {kind} device")
        return [f"--device={kind}{',memory=private' * (kind == 'cpu')}" for kind in kinds]

    return flags


@pytest.fixture(scope="session", params=tools.KINDS)
def kind(request, device_flags):
    """Runs the test on each kind of device."""
    device_flags(request.param)
    return request.param


@pytest.fixture(scope="session")
def mpirun():
    """mpirun(N, flags...) gives what goes before a program to start N ranks, or skips the test."""
    try:
        launcher = [*WITHOUT_LEAK_CHECK, *tools.mpirun()]
    except tools.CommandError as error:
        pytest.skip(str(error))
    # Open MPI otherwise probes for fabrics, and waits a second between the signals that end a job.
    quick = ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
    quick += ["--mca", "odls_base_sigkill_timeout", "0", "--timeout", "120"]
    return lambda ranks, *flags: [*launcher, *quick, *flags, "-n", str(ranks)]


@pytest.fixture(scope="session")
def run_tool():
    """run_tool("plait-compile", model, "-o", module, status=0) gives the finished process.

    Its exit status must be `status`, unless that is None. `prefix` goes before the tool's path, as
    an emulator does. Other keywords go to subprocess.run.
    """

    def run(name, *arguments, status=0, prefix=(), **options):
        command = [*prefix, tools.tool_path(name), *map(str, arguments)]
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 600}
        result = subprocess.run(command, text=True, errors="replace", **defaults | options)
        assert status in (None, result.returncode), f"{command}\n{result.stdout}{result.stderr}"
        return result

    return run


@pytest.fixture(scope="session")
def error_of(run_tool):
    """error_of(tool, arguments...) gives the message of a run that must end with exit status 2."""

    def run(name, *arguments, **options):
        stderr = run_tool(name, *arguments, status=2, **options).stderr
        message = re.sub(r"\A(Bound .*\n)+", "", stderr)
        assert message.startswith(f"{name}: "), message
        return message.removeprefix(f"{name}: ").rstrip("\n")

    return run


@pytest.fixture(scope="session")
def compile_model(tmp_path_factory):
    """compile_model(model, flags...) gives the module's path. `model` is a path or a ModelProto."""
    folder = tmp_path_factory.mktemp("modules")
    numbers = itertools.count()

    def run(model, *flags):
        module = folder / f"{next(numbers)}.plait"
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, module.with_suffix(".onnx"))
            model = module.with_suffix(".onnx")
        tools.compile_model(model, module, flags)
        return module

    return run


@pytest.fixture(scope="session")
def run_module():
    """run_module(module, {name: array}, flags...) gives the list of results."""
    return lambda module, inputs, *flags: tools.run_module(module, inputs, flags)[0]


@pytest.fixture(scope="session")
def minilm():
    """The path of MiniLM's ONNX file. benchmarks.models.fetch gives the others, for slow tests."""
    return models.fetch("minilm")
