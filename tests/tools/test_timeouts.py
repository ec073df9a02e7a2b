"""--timeout and Ctrl-C."""

import os
import re
import signal
import subprocess
import time

import pytest

from benchmarks import tools

# Hours of work, in many small workgroups and little memory.
SLOW = """
function main {
  symbol n typical 1000000
  %x = input f32[n]
  %pairs = compute f32[n] (i) sum(k < n) exp(%x[i] * %x[k])
  return %pairs
}
"""
HUGE = "--input=2000000xf32=0.5"


@pytest.fixture(scope="module")
def slow(compile_model, tmp_path_factory):
    source = tmp_path_factory.mktemp("slow") / "slow.pir"
    source.write_text(SLOW)
    return f"--module={compile_model(source, '--device=only=cpu+vulkan+cuda')}"


@pytest.mark.parametrize("tool", ["plait-run-module", "plait-benchmark-module"])
def test_a_timeout_names_the_dispatch_and_leaves_no_file(error_of, slow, tool, tmp_path):
    flags = (slow, "--device=cpu", HUGE, "--timeout=300ms", f"--output=@{tmp_path}/y.npy")
    message = error_of(tool, *flags, timeout=60)
    assert re.match(
        r'the call of "main" timed out after 300 ms while only was running .*"', message
    )
    assert not list(tmp_path.iterdir())


def test_the_tool_does_not_wait_for_a_stuck_card(error_of, device_flags, compile_model, tmp_path):
    if os.environ.get("PLAIT_REAL_CUDA"):
        pytest.skip("only the emulator can be made slow")
    source = tmp_path / "slow.pir"
    source.write_text(SLOW)
    module = compile_model(source, *device_flags("cuda"))
    flags = (f"--module={module}", "--input=50000xf32=0.5", "--timeout=500ms")
    assert "timed out after 500 ms" in error_of("plait-run-module", *flags, timeout=60)


def test_a_call_that_ends_in_time_is_unharmed(run_tool, slow, kind):
    flags = (f"--device={kind}", "--input=3xf32=0", "--expected_output=3xf32=3", "--timeout=10min")
    assert "[SUCCESS]" in run_tool("plait-run-module", slow, *flags).stdout


@pytest.mark.parametrize("value", ["2", "0", "soon"])
def test_a_bad_timeout_is_an_error(error_of, affine, value):
    message = error_of("plait-run-module", affine, f"--timeout={value}")
    assert message.startswith("--timeout: expected a time above zero")


@pytest.mark.parametrize(
    ("tool", "flags", "expected"),
    [
        ("plait-run-module", [HUGE], 'the call of "main" was cancelled'),
        ("plait-benchmark-module", ["--input=3xf32=0", "--benchmark_min_time=10min"], ""),
        (
            "plait-benchmark-module",
            ["--input=3xf32=0", "--benchmark_min_time=10min", "--in_flight=2"],
            "",
        ),
    ],
)
def test_ctrl_c_ends_the_tool_and_leaves_no_file(slow, tool, flags, expected, tmp_path):
    command = [tools.tool_path(tool), slow, "--device=vulkan+cpu", f"--output=@{tmp_path}/y.npy"]
    with subprocess.Popen(
        command + flags,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stderr.readline().startswith("Bound only to ")
            time.sleep(0.2)
            process.send_signal(signal.SIGINT)
            time.sleep(0)
            process.send_signal(signal.SIGINT)  # As timeout(1) does.
            assert process.wait(timeout=60) == 2
        finally:
            process.kill()
        last = process.stderr.read().splitlines()[-1]
    assert re.match(f"{tool}: {expected or '(interrupted|.* was cancelled)'}", last)
    assert not list(tmp_path.iterdir())
