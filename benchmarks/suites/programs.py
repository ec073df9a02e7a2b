"""Programs that are built in Python.

systolic  composing, compiling and calling a grid of 1,024 calls, with no cache
traced    memory while modules that all differ are traced, spelled and dropped, but not compiled
loaded    memory while modules are traced, loaded, linked, called and dropped. Most come from the
          cache, and the report says how many were compiled
"""

import argparse
import os
import runpy
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from plait import program as pp

from benchmarks import models, suite

SAMPLE = runpy.run_path(str(models.ROOT / "samples/systolic_array/systolic_array.py"))
SIZE = SAMPLE["SIZE"]
MOST_SECONDS = 5
MOST_GROWTH = 2**20
DEVICES = (["cpu"], ["cpu", "cpu"], ["cpu", "cpu,memory=private"])


def time_systolic_array(options: argparse.Namespace) -> None:
    os.environ["PLAIT_MODULE_CACHE"] = "off"
    x = np.random.default_rng(0).integers(-9, 10, (SIZE, SIZE)).astype(np.float32)
    for devices in DEVICES:
        builds, calls = [], []
        for _ in range(options.rounds):
            start = time.perf_counter()
            array = SAMPLE["make_array"](SAMPLE["make_cell"](), devices)
            np.testing.assert_array_equal(array(x, x), x @ x)
            builds.append(time.perf_counter() - start)
            end = time.perf_counter() + options.seconds
            while (start := time.perf_counter()) < end:
                array(x, x)
                calls.append(time.perf_counter() - start)
        build, call = statistics.median(builds), statistics.median(calls)
        print(
            f"systolic on {' '.join(devices)}: {build:.2f} s to the first result"
            f" (under {MOST_SECONDS} s: {suite.verdict(build < MOST_SECONDS)});"
            f" then {call / SIZE**2 * 1e6:.2f} µs a cell"
        )


def resources() -> tuple[int, int, int, int]:
    """Resident bytes, mappings, descriptors and threads."""
    process = Path("/proc/self")
    resident = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    descriptors, threads = (len(list((process / name).iterdir())) for name in ("fd", "task"))
    return resident, (process / "maps").read_text().count("\n"), descriptors, threads


def watch(name: str, count: int, step: Callable[[int], object]) -> None:
    """Compares the end with the first tenth, by when the allocators are warm."""
    samples = {}
    for number in range(1, count + 1):
        step(number)
        if number in (max(count // 10, 1), count):
            samples[number] = resources()
    for number, (resident, mappings, descriptors, threads) in samples.items():
        print(
            f"{name}, after {number:,}: {resident / 2**20:.1f} MiB resident, {mappings} mappings,"
            f" {descriptors} descriptors, {threads} threads"
        )
    growth = samples[count][0] - samples[min(samples)][0]
    print(f"{name}: grew by {growth / 1024:.0f} KiB (flat: {suite.verdict(growth < MOST_GROWTH)})")


def make_pair(number: int) -> pp.Function:
    weights = np.arange(1024, dtype=np.float32) + number
    inner = pp.trace(lambda x: x + weights, pp.Spec(1024))
    return pp.trace(lambda x: inner(x) * number, pp.Spec(1024))


def watch_loaded(options: argparse.Namespace) -> None:
    x = np.ones(1024, np.float32)

    def step(number: int) -> None:
        variant = number % options.distinct
        assert make_pair(variant)(x)[0] == (1 + variant) * variant

    with suite.scratch_folder() as cache:
        os.environ["PLAIT_MODULE_CACHE"] = str(cache)
        watch("loaded pairs", options.modules // 2, step)
        print(f"loaded: {len(list(cache.glob('*.plait')))} of {options.modules:,} were compiled")


def main() -> None:
    parser = suite.make_parser("programs", __doc__, rounds=3, seconds=0.1)
    suite.add_names(parser, "--cases", ["systolic", "traced", "loaded"])
    count = suite.above_zero(int)
    parser.add_argument(
        "--modules", type=count, default=10_000, help="made in pairs; default: 10000"
    )
    parser.add_argument("--distinct", type=count, default=10, help="loaded pairs; default: 10")
    options = parser.parse_args()
    options.modules += options.modules % 2
    suite.print_conditions(options)
    if "systolic" in options.cases:
        time_systolic_array(options)
    if "traced" in options.cases:
        watch("traced pairs", options.modules // 2, lambda number: make_pair(number).program.text())
    if "loaded" in options.cases:
        watch_loaded(options)


if __name__ == "__main__":
    main()
