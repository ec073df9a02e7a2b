"""Compares seeded random ONNX graphs with ONNX's reference evaluator."""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from benchmarks import tools
from benchmarks.reference import TOLERANCE
from tests.onnx.random_graphs.graph import Graph
from tests.onnx.random_graphs.recipes import RECIPES


def random_graph(seed):
    """Gives the model, its inputs by name, and the values of its outputs."""
    graph = Graph(seed)
    for _ in range(graph.random.randint(1, 3)):
        shape = [graph.extent() for _ in range(graph.random.randint(1, 4))]
        while np.prod(shape) > 4000:
            shape[np.argmax(shape)] //= 2
        graph.values.append(graph.input(graph.elements(shape)))
    given = len(graph.values)
    graph.grow(RECIPES, graph.random.randint(3, 14))
    used = {name for node in graph.nodes for name in node.input}
    outputs = [v for v in graph.values[given:] if v.name not in used or graph.chance(0.1)]
    return graph.model(outputs), {value.name: value.array for value in graph.inputs}, outputs


def difference(actual, value):
    expected = value.array
    if actual.dtype != expected.dtype or actual.shape != expected.shape:
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    error = np.abs(actual.astype(np.float64) - expected).max(initial=0)
    # Operands are about 1 or more, so a small result may be all cancellation.
    allowed = 0 if value.exact else TOLERANCE * np.abs(expected).max(initial=1)
    return None if error <= allowed else f"is off by {error:g}, and {allowed:g} is allowed"


def check(seed, flags, folder=None):
    """Gives what is wrong, or None. Leaves the model and its inputs in `folder`."""
    model, inputs, outputs = random_graph(seed)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(folder or scratch) / f"{seed}.onnx"
        onnx.save(model, path)
        np.savez(path.with_suffix(".npz"), **inputs)
        try:
            tools.compile_model(path, path.with_suffix(".plait"), flags)
            results, _ = tools.run_module(path.with_suffix(".plait"), inputs)
        except tools.CommandError as error:
            return str(error)
    for actual, value in zip(results, outputs, strict=True):
        if wrong := difference(actual, value):
            return f"{value.name} {wrong}"
    return None


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other flags go to plait-compile.", allow_abbrev=False
    )
    parser.add_argument("--seeds", default="0:5000", help="FIRST:COUNT")
    parser.add_argument("--save", type=Path, help="a folder for the models and their inputs")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options, flags = parser.parse_known_args()
    first, count = map(int, options.seeds.split(":"))
    seeds = range(first, first + count)
    tools.use_emulated_cuda()
    failures = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        verdicts = pool.map(partial(check, flags=flags, folder=options.save), seeds)
        for seed, wrong in zip(seeds, verdicts, strict=True):
            if wrong:
                failures += 1
                print(f"seed {seed}: {wrong}", flush=True)
    print(f"{count - failures} of {count} graphs agree")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
