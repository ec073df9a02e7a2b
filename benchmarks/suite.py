"""What the suites of scripts/bench share: flags, rounds, and reports of Google Benchmark."""

import argparse
import json
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks import models, tools
from benchmarks.peer import CORES

SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1}


def above_zero(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not (value := kind(text)) > 0:
            raise argparse.ArgumentTypeError(f"{text} is not above zero")
        return value

    return number


def add_names(parser: argparse.ArgumentParser, flag: str, choices: Sequence[str]) -> None:
    """A flag that takes some of `choices`, and defaults to all."""

    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(filter(None, text.split(","))))
        if unknown := [name for name in names if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]} is not one of {', '.join(choices)}")
        return names

    text = f"default: {','.join(choices)}"
    parser.add_argument(flag, type=parse, default=list(choices), metavar="A,B", help=text)


def make_parser(
    suite: str, description: str | None, rounds: int, seconds: float
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"scripts/bench --suite={suite}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--rounds", type=above_zero(int), default=rounds, metavar="N", help=f"default: {rounds}"
    )
    parser.add_argument(
        "--seconds", type=above_zero(float), default=seconds, help=f"of a round; default: {seconds}"
    )
    return parser


def print_conditions(options: argparse.Namespace) -> None:
    _, found, rest = Path("/proc/cpuinfo").read_text().partition("model name")
    processor = rest.splitlines()[0].lstrip("\t :") if found else "an unnamed processor"
    print(f"{CORES} cores of {processor}; {options.rounds} rounds of {options.seconds} s")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Beside the models, since /tmp may be too small for modules."""
    models.cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=models.cache_folder(), prefix="bench-") as folder:
        yield Path(folder)


def two_cores(parser: argparse.ArgumentParser) -> list[int]:
    """The cores for two devices or ranks. Ends the suite if there are not two."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        parser.error("this suite needs two cores")
    return cores


def report_of(*command: tools.Word) -> dict[str, Any]:
    """Runs a program that times one thing on Google Benchmark. Adds "seconds" and "context"."""
    printed = tools.run_command([*command, "--benchmark_format=json"])
    whole = json.loads(printed[printed.index("{") :])
    (report,) = whole["benchmarks"]
    seconds = report["real_time"] * SECONDS_IN[report["time_unit"]]
    return {**report, "seconds": seconds, "context": whole["context"]}


def time_module(module: Path, *flags: str) -> dict[str, Any]:
    return report_of(tools.tool_path("plait-benchmark-module"), f"--module={module}", *flags)


def seconds_of(module: Path, *flags: str, launcher: Sequence[str] = ()) -> float:
    """Of one call. `launcher` goes before the tool, as mpirun does."""
    tool = tools.tool_path("plait-benchmark-module")
    return float(report_of(*launcher, tool, f"--module={module}", *flags)["seconds"])


def calls_in(seconds: float, module: Path, fewest: int) -> int:
    """How many take about that long. Given a time instead, the tool would run again and again."""
    return max(round(seconds / seconds_of(module, "--benchmark_min_time=2x")), fewest)


def take_turns(timers: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The median of each, so that a machine whose speed drifts treats all alike."""
    table = [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]
    return {name: statistics.median(row[name] for row in table) for name in timers}


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def at_least(target: float, value: float) -> str:
    return f"at least {target}: {verdict(value >= target)}"


def at_most(target: float, value: float) -> str:
    return f"at most {target}: {verdict(value <= target)}"
