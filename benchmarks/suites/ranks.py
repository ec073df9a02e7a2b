"""Times BERT-base on two MPI ranks of one core each, against one core and against one process.

All devices have private memory, and placement is automatic. The modules take turns, in fresh
processes, and a time is the median of the rounds' means. Results are checked against ONNX Runtime.
"""

import argparse
import json
import os
from functools import partial

from benchmarks import models, suite, tools
from benchmarks.suites.devices import IN_FLIGHT
from benchmarks.suites.subject import Subject

ROW = "{:<18} {:>9} {:>12} {:>5} {:>10} {:>5} {:>12}  {}"
# The least gain in one process, and on two ranks.
TARGETS = {"throughput": (1.7, 1.7), "latency": (1.6, 1.5)}


def compare(bert: Subject, goal: str, cores: list[int], options: argparse.Namespace) -> None:
    pair = [f"cpu,cores={core}-{core},memory=private" for core in cores]
    one = bert.compile("one", pair[:1], f"--optimize-for={goal}")
    plan = bert.folder / "plan.json"
    two = bert.compile("two", pair, f"--optimize-for={goal}", f"--write-plan={plan}")
    collectives = json.loads(plan.read_text())["functions"][0]["predicted"]["collectives"]
    # Each rank's thread for MPI shares that rank's core.
    listed = ",".join(map(str, cores))
    ranks = [*tools.mpirun(), "-n", "2", "--cpu-list", listed, "--bind-to", "cpu-list:ordered"]
    bert.check(two, ranks)

    os.sync()  # Or writing the modules out would take a core.
    calls = suite.calls_in(options.seconds, one, IN_FLIGHT)
    load = [f"--in_flight={IN_FLIGHT}"] if goal == "throughput" else []
    on_two = partial(suite.seconds_of, two, *load, f"--benchmark_min_time={2 * calls}x")
    timers = {
        "one": partial(suite.seconds_of, one, *load, f"--benchmark_min_time={calls}x"),
        "two": on_two,
        "ranks": partial(on_two, launcher=ranks),
    }
    times = suite.take_turns(timers, options.rounds)
    cells = [f"{times['one'] * 1e3:.1f}"]
    verdicts = []
    for name, least in zip(("two", "ranks"), TARGETS[goal], strict=True):
        gain = times["one"] / times[name]
        cells += [f"{times[name] * 1e3:.1f}", f"{gain:.2f}"]
        verdicts.append(suite.at_least(least, gain))
    reductions = collectives.get("all-reduce", 0)
    print(ROW.format(goal, *cells, reductions, "; ".join(verdicts)), flush=True)


def main() -> None:
    parser = suite.make_parser("ranks", __doc__, rounds=3, seconds=5)
    suite.add_names(parser, "--goals", list(TARGETS))
    options = parser.parse_args()
    cores = suite.two_cores(parser)
    try:
        tools.mpirun()
    except tools.CommandError as error:
        parser.error(str(error))
    model = models.fetch("bert-base")
    suite.print_conditions(options)
    headings = ["one core", "two devices", "gain", "two ranks", "gain", "all-reduces", "targets"]
    print(ROW.format("ms for each call", *headings))
    with suite.scratch_folder() as folder:
        bert = Subject(model, folder)
        for goal in options.goals:
            compare(bert, goal, cores, options)


if __name__ == "__main__":
    main()
