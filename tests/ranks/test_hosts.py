"""Ranks on two hosts, which have only TCP between them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import models
from tests.sanitized.programs import WITHOUT_LEAK_CHECK

HOP = """
function main {
  %x = input f32[n]
  %a = compute f32[n] (i) %x[i] + 1.0 on 0
  %b = compute f32[n] (i) %a[i] * 3.0 on 1
  return %b
}
"""

# Goes before a program, to have its peak resident memory reported.
MEASURED = (
    sys.executable,
    "-c",
    "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:]); "
    "print('peak KiB:', resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)",
)


@pytest.fixture(scope="module")
def two_hosts(mpirun):
    probe = "PATH=$PATH:/usr/sbin unshare --map-root-user --net --uts ip link add type veth"
    result = subprocess.run(probe, shell=True, capture_output=True, text=True)
    if result.returncode != 0:
        pytest.skip(f"network namespaces cannot be joined here: {result.stderr.strip()}")
    return [*WITHOUT_LEAK_CHECK, Path(__file__).with_name("two-hosts")]


def numbers_after(label, text):
    return [int(number) for number in re.findall(rf"{label}: (\d+)", text)]


def test_values_cross_the_network(run_tool, compile_text, two_hosts):
    flags = ("--input=1000000xf32=1", "--expected_output=1000000xf32=6")
    module = f"--module={compile_text(HOP, 2)}"
    result = run_tool("plait-run-module", module, *flags, prefix=two_hosts)
    assert "[SUCCESS]" in result.stdout
    (crossed,) = numbers_after("between the hosts", result.stderr)
    assert 8_000_000 < crossed < 9_000_000


@pytest.mark.slow
@pytest.mark.parametrize("placement", ["pipeline", "auto"])
def test_gpt2_generates_with_half_the_memory_on_each(
    run_tool, compile_model, two_hosts, tmp_path, placement
):
    folder = models.fetch_decoder()
    prompt, tokens = json.loads((folder / "tokens.json").read_text()).values()
    # Each step is given the token that PyTorch chose, and must choose PyTorch's next one.
    calls = []
    for step, ids in enumerate([prompt, *([token] for token in tokens[:-1])]):
        calls += ["--then"] * (step > 0)
        calls += [f"--input=1x{len(ids)}xi64={','.join(map(str, ids))}"]
        calls += [f"--output=@{tmp_path}/{step}.npy"]

    def generate(devices, prefix):
        flags = ["--state", *["--device=cpu,threads=1"] * devices, f"--placement={placement}"]
        module = compile_model(folder / "model.onnx", *flags)
        result = run_tool("plait-run-module", f"--module={module}", *calls, prefix=prefix)
        module.unlink()
        for step, token in enumerate(tokens):
            assert np.load(tmp_path / f"{step}.npy")[0, -1].argmax() == token
            (tmp_path / f"{step}.npy").unlink()
        print(result.stderr, end="")
        return numbers_after("peak KiB", result.stdout)

    (alone,) = generate(1, MEASURED)
    peaks = generate(2, [*two_hosts, *MEASURED])
    shares = ", ".join(f"{peak / 1024:.0f} MiB ({peak / alone:.0%})" for peak in peaks)
    print(f"one process peaks at {alone / 1024:.0f} MiB, and the two ranks at {shares}")
    assert len(peaks) == 2
    assert max(peaks) <= 0.65 * alone
