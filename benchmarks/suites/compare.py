"""Times Plait beside its peers, on the same files, inputs and cores, and checks every result.

Contenders take turns, each in a fresh process, so none meets another's spinning workers. A time is
the median of the rounds' means. Peak memory is VmHWM, which for a peer includes Python and NumPy.
Start-up is loading plus the first call, less a warm call.
"""

import os
import statistics
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks import models, reference, suite, tools
from benchmarks.peer import PEERS, Round
from benchmarks.suites import chart, trials
from benchmarks.suites.contenders import Contender, InstalledPeer, Plait
from benchmarks.zoo.catalogue import FURTHER

EXAMPLES = """Other flags go to plait-compile. Exit status 1 means that Plait ran a model wrongly.

  scripts/bench --models=minilm,resnet-50 --peers=onnxruntime
  scripts/bench --models=minilm --peers= --device=cpu --device=cpu --placement=pipeline
"""
# This catches only a broken kernel. What narrower weights cost is judged by perplexity.
NARROWED_TOLERANCE = 0.1
ROW = "{:<16} {:<12} {:>9} {:>7} {:>11} {:>13} {:>11} {:>10}  {}"
HEADER = ROW.format(
    *("model", "runtime", "ms", "spread", "plait/this"),
    *("start-up, ms", "compile, s", "peak, MiB", "result"),
)


@dataclass
class Score:
    compile_seconds: float | None = None
    rounds: list[Round] = field(default_factory=list)
    error: float = 0  # The worst of any round.
    failure: str = ""
    tolerance: float = reference.TOLERANCE

    def milliseconds(self) -> float:
        return statistics.median(entry.milliseconds for entry in self.rounds)

    def is_wrong(self) -> bool:
        """A model that is refused is not a wrong answer, but one that fails to run is."""
        return self.compile_seconds is not None and (
            bool(self.failure) or self.error > self.tolerance
        )


@contextmanager
def noting_failure(score: Score, verdict: str) -> Iterator[None]:
    try:
        yield
    except tools.CommandError as error:
        lines = str(error).splitlines()
        cause = lines[-1] if "Traceback" in str(error) else " ".join(map(str.strip, lines))
        score.failure = f"{verdict}: {cause[:300]}"


def race(
    trial: trials.Trial, contenders: Sequence[Contender], rounds: int, seconds: float
) -> dict[str, Score]:
    name = trial.model
    model = models.fetch(name)
    inputs = reference.make_inputs(model, trial.extents)
    for array in inputs.values():
        if array.dtype.kind == "f":
            array *= trial.deviation
    expected = reference.expected_outputs(model, inputs)
    scores = {contender.name: Score() for contender in contenders}
    with suite.scratch_folder() as folder:
        (folder / "model.onnx").symlink_to(model.resolve())
        np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
        for contender in contenders:
            score = scores[contender.name]
            with noting_failure(score, "does not compile"):
                score.compile_seconds = contender.compile(name, folder)
        os.sync()  # Or writing the modules out would take a core.
        for contender in [*contenders] * rounds:
            score = scores[contender.name]
            if score.failure:
                continue
            with noting_failure(score, "fails to run"):
                score.rounds.append(contender.run(name, folder, seconds))
                actual = tools.load_arrays(folder / f"{contender.name}.npy")
                score.error = max(score.error, reference.worst_error(actual, expected))
    return scores


def format_row(model: str, runtime: str, score: Score, plait: Score) -> str:
    if score.failure:
        return ROW.format(model, runtime, *"------", score.failure)
    times = [entry.milliseconds for entry in score.rounds]
    agreement = "matches" if score.error <= reference.TOLERANCE else "is near"
    return ROW.format(
        model,
        runtime,
        f"{score.milliseconds():.2f}",
        f"{(max(times) - min(times)) / score.milliseconds():.0%}",
        "-" if plait.failure else f"{plait.milliseconds() / score.milliseconds():.2f}",
        f"{statistics.median(entry.start_up_milliseconds() for entry in score.rounds):.1f}",
        f"{score.compile_seconds:.1f}",
        f"{max(entry.peak_bytes for entry in score.rounds) / 2**20:.0f}",
        f"{'DIFFERS' if score.is_wrong() else agreement} ({score.error:.1e})",
    )


def shares_of(name: str, scores: dict[str, Score]) -> list[chart.Share]:
    """Against the fastest of the peers that ran."""
    times = {runtime: it.milliseconds() for runtime, it in scores.items() if not it.failure}
    if not (peers := times.keys() & PEERS.keys()):
        return []
    fastest, trial = min(peers, key=times.__getitem__), trials.TRIALS[name]
    targets = {"": trial.most} | {f", {kind}": it for kind, it in trial.most_with_weights.items()}
    return [
        chart.Share(name + suffix, fastest, times["plait" + suffix] / times[fastest], most)
        for suffix, most in targets.items()
        if "plait" + suffix in times
    ]


def print_shares(shares: Sequence[chart.Share]) -> None:
    def line(name: str, share: float, of: str, most: float) -> None:
        print(f"{name:<18} {share:.2f} of {of:<12} {suite.at_most(most, share)}")

    print()
    for entry in shares:
        line(entry.name, entry.share, entry.peer, entry.target)
    further = [entry.share for entry in shares if entry.name in FURTHER]
    if len(further) == len(FURTHER):
        mean = statistics.geometric_mean(further)
        line("further, geomean", mean, "the fastest", trials.MOST_FURTHER_MEAN)


def main() -> int:
    parser = suite.make_parser("models", __doc__, rounds=5, seconds=1)
    parser.epilog = EXAMPLES
    suite.add_names(parser, "--models", list(trials.TRIALS))
    suite.add_names(parser, "--peers", list(PEERS))
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draws the shares")
    options, flags = parser.parse_known_args()

    peers = [InstalledPeer(name) for name in options.peers]
    models.fetch_all(dict.fromkeys(trials.TRIALS[name].model for name in options.models))
    suite.print_conditions(options)
    print(HEADER, flush=True)
    shares, wrong = [], False
    for name in options.models:
        trial = trials.TRIALS[name]
        narrowed = [
            Plait([*flags, f"--weights={kind}"], f"plait, {kind}")
            for kind in trial.most_with_weights
        ]
        ours = [Plait(flags), *narrowed]
        scores = race(trial, [*ours, *peers], options.rounds, options.seconds)
        for contender in narrowed:
            scores[contender.name].tolerance = NARROWED_TOLERANCE
        for runtime, score in scores.items():
            print(format_row(name, runtime, score, scores["plait"]), flush=True)
        wrong |= any(scores[contender.name].is_wrong() for contender in ours)
        shares += shares_of(name, scores)
    print_shares(shares)
    if options.chart and shares:
        options.chart.write_text(chart.draw(shares))
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
