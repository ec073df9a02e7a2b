"""Whether a compiled model of the catalogue matches ONNX Runtime."""

import math
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import peer, reference, runners
from benchmarks.check import divergence
from benchmarks.reference import TOLERANCE, Array
from benchmarks.zoo.catalogue import MODELS


class MismatchError(Exception):
    """The message says by how much."""


def spread_of_peers(model: Path, inputs: runners.Inputs, expected: list[Array]) -> float:
    """How far ONNX Runtime with its optimisations on, and OpenVINO, are from `expected`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.onnx").symlink_to(model)
        np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
        calls = [kind("", folder).load() for kind in (peer.OnnxRuntime, peer.OpenVino)]
        errors = [reference.worst_error(call(), expected) for call in calls]
    return max(filter(math.isfinite, errors), default=0)


def check_each_operator(compiled: runners.Compiled, inputs: runners.Inputs) -> int:
    """Each is given the inputs that it has in ONNX Runtime. Gives how many values were checked."""
    search = divergence.Search(compiled.model, inputs, runners.onnx_runtime, compiled)
    truth = search.run(runners.onnx_runtime, search.keepable)
    for name, actual in search.recompute(search.computed(truth), truth):
        if reference.relative_error(actual, truth[name]) > TOLERANCE:
            node = search.graph.label(search.graph.producer[name])
            raise MismatchError(f"{node}: {divergence.describe_difference(actual, truth[name])}")
    return len(search.computed(truth))


def judge(name: str, compiled: runners.Compiled) -> str:
    """Says how well it matches at its worst shape. Raises MismatchError unless it does at each."""
    entry, verdicts = MODELS[name], []
    for extents in entry.extents():
        inputs = reference.make_inputs(compiled.model, extents, makers=entry.makers)
        expected = runners.onnx_runtime(compiled.model, inputs, ())
        if not all(result.any() for result in expected):
            raise MismatchError(f"an output is empty or all zeros at {extents}: that shows nothing")
        error = reference.worst_error(compiled(compiled.model, inputs, ()), expected)
        limit, text = TOLERANCE, f"matches, off by {error:.1e}"
        if error > limit and entry.amplifies_rounding:
            count = check_each_operator(compiled, inputs)
            spread = spread_of_peers(compiled.model, inputs, expected)
            limit = 2 * spread
            text = f"{count} values match singly; in all, off by {error:.1e}, peers {spread:.1e}"
        if error > limit:
            raise MismatchError(f"off by {error:.1e} at {extents}, and the limit is {limit:.1e}")
        verdicts.append((error, text))
    return max(verdicts)[1]
