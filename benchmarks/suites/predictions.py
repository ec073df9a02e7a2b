"""Sets the cost model's predictions beside the clock, and `auto` beside each device alone.

A shared machine's speed drifts, so in each round a device is calibrated right before a model is
compiled for it and timed. Figures are the medians of the rounds. A round makes at least two calls,
and the VAE decoder takes half a minute for each on a software Vulkan device.
"""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path

from benchmarks import models, suite, tools

ROW = "{:<12} {:<8} {:>14} {:>13} {:>7}  {}"
PLACEMENTS = ("cpu", "vulkan", "auto", "guessed")


@dataclass
class Trial:
    predicted: float
    measured: float
    devices: set[str]  # Those that got any work.


def try_out(model: Path, placement: str, folder: Path, seconds: float) -> Trial:
    """`auto` chooses between both devices, and `guessed` does so without a profile."""
    kinds = [placement] if placement in ("cpu", "vulkan") else ["cpu", "vulkan"]
    flags = [f"--device={kind}={kind}" for kind in kinds]
    module, plan, profile = folder / "model.plait", folder / "plan.json", folder / "profile.json"
    if placement != "guessed":
        tools.run_command([tools.tool_path("plait-calibrate"), *flags, "-o", profile])
        flags.append(f"--profile={profile}")
    tools.compile_model(model, module, [*flags, f"--write-plan={plan}"])
    (function,) = json.loads(plan.read_text())["functions"]
    predicted = function["predicted"]["latency_us"] / 1e6
    measured = suite.seconds_of(module, f"--benchmark_min_time={seconds}s")
    return Trial(predicted, measured, {dispatch["device"] for dispatch in function["dispatches"]})


def print_rows(model: str, trials: dict[str, list[Trial]]) -> None:
    measured = {key: statistics.median(it.measured for it in row) for key, row in trials.items()}
    singles = [measured[kind] for kind in ("cpu", "vulkan") if kind in measured]
    for placement, row in trials.items():
        error = statistics.median(it.predicted / it.measured for it in row) - 1
        note = f"within 25%: {suite.verdict(abs(error) <= 0.25)}"
        if placement in ("auto", "guessed"):
            note = f"on {' and '.join(sorted(set().union(*(it.devices for it in row))))}"
            if singles:
                share = measured[placement] / min(singles)
                note += f"; {share:.2f} of the best alone: {suite.verdict(share <= 1.05)}"
        predicted = statistics.median(it.predicted for it in row)
        cells = f"{predicted * 1e3:.1f}", f"{measured[placement] * 1e3:.1f}", f"{error:+.0%}"
        print(ROW.format(model, placement, *cells, note), flush=True)


def main() -> None:
    parser = suite.make_parser("predictions", __doc__, rounds=3, seconds=0.5)
    suite.add_names(parser, "--models", models.NAMES)
    suite.add_names(parser, "--placements", PLACEMENTS)
    options = parser.parse_args()
    paths = {name: models.fetch(name) for name in options.models}
    suite.print_conditions(options)
    print(ROW.format("model", "on", "predicted, ms", "measured, ms", "error", ""), flush=True)
    with suite.scratch_folder() as folder:
        for name, path in paths.items():
            trials: dict[str, list[Trial]] = {placement: [] for placement in options.placements}
            for placement in options.placements * options.rounds:
                trials[placement].append(try_out(path, placement, folder, options.seconds))
            print_rows(name, trials)


if __name__ == "__main__":
    main()
