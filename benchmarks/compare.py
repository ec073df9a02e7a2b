"""Times Plait beside its peers, on the same files, inputs and cores, and checks every result.

Contenders take turns, each in a fresh process, so none meets another's spinning workers. A time is
the median of the rounds' means. Peak memory is VmHWM, which for a peer includes Python and NumPy.
Start-up is loading plus the first call, less a warm call.
"""

import statistics
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from benchmarks import models, reference, suite, tools
from benchmarks.contenders import Contender, InstalledPeer, Plait
from benchmarks.peer import PEERS, Round

EXAMPLES = """Other flags go to plait-compile. Exit status 1 means that Plait ran a model wrongly.

  scripts/bench --models=minilm,resnet-50 --peers=onnxruntime
  scripts/bench --models=minilm --peers= --device=cpu --device=cpu --placement=pipeline
"""
ROW = "{:<12} {:<12} {:>9} {:>7} {:>11} {:>13} {:>11} {:>10}  {}"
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

    def milliseconds(self) -> float:
        return statistics.median(entry.milliseconds for entry in self.rounds)

    def is_wrong(self) -> bool:
        """A model that is refused is not a wrong answer, but one that fails to run is."""
        return self.compile_seconds is not None and (
            bool(self.failure) or self.error > reference.TOLERANCE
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
    name: str, contenders: Sequence[Contender], rounds: int, seconds: float
) -> dict[str, Score]:
    model = models.fetch(name)
    inputs = reference.make_inputs(model, models.EXTENTS.get(name, {}))
    expected = reference.expected_outputs(model, inputs)
    scores = {contender.name: Score() for contender in contenders}
    with suite.scratch_folder() as folder:
        (folder / "model.onnx").symlink_to(model.resolve())
        np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
        for contender in contenders:
            score = scores[contender.name]
            with noting_failure(score, "does not compile"):
                score.compile_seconds = contender.compile(name, folder)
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
    return ROW.format(
        model,
        runtime,
        f"{score.milliseconds():.2f}",
        f"{(max(times) - min(times)) / score.milliseconds():.0%}",
        "-" if plait.failure else f"{plait.milliseconds() / score.milliseconds():.2f}",
        f"{statistics.median(entry.start_up_milliseconds() for entry in score.rounds):.1f}",
        f"{score.compile_seconds:.1f}",
        f"{max(entry.peak_bytes for entry in score.rounds) / 2**20:.0f}",
        f"{'DIFFERS' if score.is_wrong() else 'matches'} ({score.error:.1e})",
    )


def main() -> int:
    parser = suite.make_parser("models", __doc__, rounds=5, seconds=1)
    parser.epilog = EXAMPLES
    suite.add_names(parser, "--models", models.NAMES)
    suite.add_names(parser, "--peers", list(PEERS))
    options, compile_flags = parser.parse_known_args()

    contenders: list[Contender] = [Plait(compile_flags), *map(InstalledPeer, options.peers)]
    for name in options.models:
        models.fetch(name)
    suite.print_conditions(options)
    print(HEADER, flush=True)
    wrong = False
    for name in options.models:
        scores = race(name, contenders, options.rounds, options.seconds)
        for runtime, score in scores.items():
            print(format_row(name, runtime, score, scores[Plait.name]), flush=True)
        wrong |= scores[Plait.name].is_wrong()
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
