"""Stores what this release writes, for every later one to read. It never replaces a folder.

Usage: scripts/python test -m tests.stored.record
"""

import json
import os
import re
import shutil
import struct
import sys
import tempfile
from pathlib import Path

from benchmarks import tools
from tests.stored import interface

HERE = Path(__file__).parent
DEVICES = {"x86-64": "cpu,arch=x86-64-v2", "vulkan": "vulkan", "cuda": "cuda"}
TUNED_DEVICE = f"--device={DEVICES['x86-64']}"
UP = [1, 0, 1, -1, 0, 1, 1, 2]
FEED_FORWARD = """function main {
  %x = input f32[1, 1024]
  %w = parameter f32[1024, 4096]
  %v = parameter f32[4096, 1024]
  %up = compute f32[1, 4096] (i, j) sum(k < 1024) %x[0, k] * %w[k, j]
  %down = compute f32[1, 1024] (i, j) sum(k < 4096) max(%up[0, k], 0.0) * %v[k, j]
  return %down
}
"""


def run(tool, *arguments):
    return tools.run_command([tools.tool_path(tool), *arguments])


def write_parameters(path):
    header = json.dumps({"up": {"dtype": "F32", "shape": [2, 4], "data_offsets": [0, 32]}})
    path.write_bytes(struct.pack("<Q", len(header)) + header.encode() + struct.pack("<8f", *UP))


def write_tuning(path):
    """A line for each kernel of split.pir that unrolls its loop, which it then no longer does."""
    lines = ["plait-tuning 1"]
    with tempfile.TemporaryDirectory() as dump:
        run("plait-compile", "split.pir", "-o", os.devnull, TUNED_DEVICE, f"--dump={dump}")
        for schedule in sorted(Path(dump).glob("*.schedule")):
            if found := re.search(r"^key: (\w+)$.*unroll=[^1]", schedule.read_text(), re.M | re.S):
                lines.append(f"x86-64-v2 {found[1]} unroll=1  # A note.")
    path.write_text("".join(f"{line}\n" for line in lines))


def record():
    """Into the working folder, so that no file holds a path."""
    for name in ("program.pir", "calls.flags"):
        shutil.copy(HERE / name, name)
    write_parameters(Path("up.safetensors"))
    for name, device in DEVICES.items():
        flags = [f"--device={device}"] * 2 + [f"--write-plan={name}.plan.json"] * (name == "x86-64")
        run("plait-compile", "program.pir", "-o", f"{name}.plait", *flags)

    pair = ["--device=cpu,threads=1,memory=private"] * 2
    run("plait-calibrate", *pair, "-o", "profile.json")
    shutil.copy(tools.ROOT / "samples" / "cluster" / "h100.json", "cluster.json")
    Path("split.pir").write_text(FEED_FORWARD)
    run("plait-compile", "split.pir", "--plan-only", *pair, "--write-plan=split.plan.json")
    write_tuning(Path("cpu.tuning"))
    for part, lines in interface.PARTS.items():
        Path(f"{part}.interface").write_text("".join(f"{line}\n" for line in sorted(set(lines()))))


def this_release():
    return run("plait-compile", "--version").split()[-1]


def main():
    folder = HERE / this_release()
    if folder.exists():
        sys.exit(f"{folder} is stored already; raise the version in CMakeLists.txt first")
    folder.mkdir()
    os.chdir(folder)
    try:
        record()
    except BaseException:
        shutil.rmtree(folder)
        raise


if __name__ == "__main__":
    main()
