"""A rough comparison of speed, to find what is grossly slow. scripts/bench is the careful one.

It takes processor time on one thread, which other work on the machine disturbs least.
"""

import json
import tempfile
import time
from pathlib import Path

import onnxruntime

from benchmarks import runners, tools

CALLS = 3
GROSS = 3


def onnx_runtime_ms(model: Path, inputs: runners.Inputs) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    session.run(None, inputs)
    start = time.thread_time()
    for _ in range(CALLS):
        session.run(None, inputs)
    return (time.thread_time() - start) * 1e3 / CALLS


def compare(compiled: runners.Compiled, inputs: runners.Inputs) -> list[str]:
    """A line with both times, and then the slowest dispatches if Plait's is grossly longer."""
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder) / "profile.json"
        command: list[tools.Word] = [
            tools.tool_path("plait-benchmark-module"),
            f"--module={compiled.module}",
            "--device=cpu,threads=0",
            *tools.input_flags(inputs, folder),
            f"--benchmark_min_time={CALLS}x",
            "--benchmark_format=json",
            f"--profile_out={profile}",
        ]
        ours = json.loads(tools.run_command(command))["benchmarks"][0]["cpu_time"]
        dispatches = json.loads(profile.read_text())["dispatches"]
    theirs = onnx_runtime_ms(compiled.model, inputs)
    lines = [f"{ours:.2f} ms on one thread, {ours / theirs:.2f} of ONNX Runtime's time"]
    if ours > GROSS * theirs:
        costs = [(d["measured_us"] * d["samples"] / CALLS / 1e3, d["label"]) for d in dispatches]
        lines += [f"{ms:8.2f} ms  {label}" for ms, label in sorted(costs, reverse=True)[:3]]
    return lines
