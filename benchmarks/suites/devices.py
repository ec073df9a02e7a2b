"""Times what automatic placement gains on several CPU devices, and checks that budgets hold.

Each gain is over one device of one core. The modules take turns, in fresh processes, and a time is
the median of the rounds' means. No profile is given. Every result is checked against ONNX Runtime.
"""

import argparse
import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from benchmarks import models, suite, tools
from benchmarks.suites.subject import Subject

ROW = "{:<44} {:>9} {:>9} {:>6}  {}"
IN_FLIGHT = 4
BUDGET_MIB = 200
SPLIT_MODELS = (
    *("minilm", "vit-base", "gpt2-step", "vae-decoder"),
    *("resnet-18", "resnet-50", "densenet-121", "efficientnet-b0"),
)


def two_towers(tower: Path, path: Path) -> Path:
    """Adds the results of two copies of a model, each with its own input and weights."""
    left, right = (onnx.compose.add_prefix(onnx.load(tower), side) for side in ("left/", "right/"))
    for weight in right.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT:
            scaled = onnx.numpy_helper.to_array(weight) * np.float32(0.99)
            weight.CopyFrom(onnx.numpy_helper.from_array(scaled, weight.name))
    model = onnx.compose.merge_models(left, right, [])
    graph = model.graph
    graph.node.append(onnx.helper.make_node("Add", [it.name for it in graph.output], ["sum"]))
    graph.output.pop()
    graph.output[0].name = "sum"
    onnx.save(model, path)
    return path


def print_gain(name: str, one: float, two: float, least: float) -> None:
    cells = f"{one * 1e3:.1f}", f"{two * 1e3:.1f}", f"{one / two:.2f}"
    print(ROW.format(name, *cells, suite.at_least(least, one / two)), flush=True)


def time_pipelines(bert: Subject, pair: list[str], options: argparse.Namespace) -> None:
    goal = "--optimize-for=throughput"
    modules = {
        "one": bert.compile("one", pair[:1], goal),
        "equal": bert.compile("equal", pair, goal),
        "slowed": bert.compile("slowed", [pair[0], f"{pair[1]},slow=3"], goal),
    }
    os.sync()  # Or writing the modules out would take a core from a pipeline.
    calls = suite.calls_in(options.seconds, modules["one"], IN_FLIGHT)
    flags = f"--in_flight={IN_FLIGHT}", f"--benchmark_min_time={calls}x"
    timers = {name: partial(suite.seconds_of, module, *flags) for name, module in modules.items()}
    times = suite.take_turns(timers, options.rounds)
    print_gain(f"BERT-base, {IN_FLIGHT} calls in flight", times["one"], times["equal"], 1.8)
    print_gain("the same, with the second device slowed 3×", times["one"], times["slowed"], 1.2)


def time_branches(towers: Subject, pair: list[str], options: argparse.Namespace) -> None:
    modules = {"one": towers.compile("one", pair[:1]), "two": towers.compile("two", pair)}
    length = f"--benchmark_min_time={options.seconds / 10}s"
    timers = {name: partial(suite.seconds_of, module, length) for name, module in modules.items()}
    times = suite.take_turns(timers, options.rounds)
    print_gain("two towers of ResNet-18, one call", times["one"], times["two"], 1.8)


def time_split(name: str, folder: Path, pair: list[str], options: argparse.Namespace) -> None:
    extents = models.EXTENTS.get(name, {})
    subject, plan = Subject(models.fetch(name), folder, extents), folder / "plan.json"
    private = [f"{device},memory=private" for device in pair]
    flags = [f"--dim={axis}={n}" for axis, n in extents.items()]
    modules = {
        "one": subject.compile("one", private[:1], *flags),
        "two": subject.compile("two", private, *flags, f"--write-plan={plan}"),
    }
    os.sync()
    length = f"--benchmark_min_time={options.seconds / 10}s"
    timers = {name: partial(suite.seconds_of, module, length) for name, module in modules.items()}
    one, two = suite.take_turns(timers, options.rounds).values()
    cells = f"{one * 1e3:.1f}", f"{two * 1e3:.1f}", f"{one / two:.2f}"
    print(ROW.format(name, *cells, json.loads(plan.read_text())["mesh"] or "none"), flush=True)


def check_budgets(bert: Subject) -> None:
    small = f"cpu,memory=private,budget={BUDGET_MIB}MiB"
    report = suite.time_module(bert.compile("three", [small] * 3), "--benchmark_min_time=3x")
    peaks = [report[f"peak_on_device{index}"] / 2**20 for index in range(3)]
    print(f"\nBERT-base on three devices of {small}:")
    listed = ", ".join(f"{peak:.1f}" for peak in peaks)
    print(f"  peaks of {listed} MiB: {suite.verdict(max(peaks) <= BUDGET_MIB)}")
    try:
        bert.compile("cramped", [small])
    except tools.CommandError as error:
        print(f"On one:\n  {error}")


def main() -> None:
    parser = suite.make_parser("devices", __doc__, rounds=3, seconds=10)
    suite.add_names(parser, "--split", SPLIT_MODELS)
    options = parser.parse_args()
    models.fetch_all(options.split)
    pair = [f"cpu,cores={core}-{core}" for core in suite.two_cores(parser)]
    bert_path, tower_path = models.fetch("bert-base"), models.fetch("resnet-18")
    suite.print_conditions(options)
    print(ROW.format("ms for each call", "one core", "two", "gain", "target"), flush=True)
    with suite.scratch_folder() as folder:
        bert = Subject(bert_path, folder)
        time_pipelines(bert, pair, options)
        towers = Subject(two_towers(tower_path, folder / "towers.onnx"), folder)
        time_branches(towers, pair, options)
        check_budgets(bert)
        print(
            "\n" + ROW.format("one call, on private memories", "one core", "two", "gain", "split")
        )
        for name in options.split:
            time_split(name, folder, pair, options)


if __name__ == "__main__":
    main()
