"""Times the operators at which Plait is known to be weak.

Each takes turns, in fresh processes, with the peers, or with itself compiled for the very shape
that it is given. Every result of Plait's is checked against ONNX Runtime.
"""

import argparse
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from benchmarks import reference, suite, tools
from benchmarks.suites.contenders import Contender, InstalledPeer, Plait

ROW = "{:<58} {:>9} {:>9} {:>6}  {}"


@dataclass
class Case:
    """`graph` is in ONNX's text form, and its inputs whose names start with w become weights.

    With `against_fixed`, Plait's rival is a module that was compiled for `extents`.
    """

    name: str
    graph: str
    extents: Mapping[str, int] = field(default_factory=dict)
    against_fixed: bool = False


def recurrent(cells: int) -> Case:
    weights = f"float[1, {4 * cells}, {cells}]"
    return Case(
        f"An LSTM of {cells} cells, 100 steps at batch 1",
        f"""(float[100, 1, {cells}] x, {weights} w, {weights} w_state) => (y) {{
              y = LSTM<hidden_size = {cells}>(x, w, w_state) }}""",
    )


def grouped(channels: int) -> Case:
    return Case(
        f"A 3×3 convolution in groups of {channels} channels",
        f"""(float[1, 128, 56, 56] x, float[128, {channels}, 3, 3] w) => (y) {{
              y = Conv<group = {128 // channels}, pads = [1, 1, 1, 1]>(x, w) }}""",
    )


def short_rows(length: int) -> Case:
    return Case(
        f"A softmax over a dynamic axis that turns out {length} long",
        "(float[65536, n] x) => (y) { y = Softmax(x) }",
        {"n": length},
        against_fixed=True,
    )


CASES = (
    *map(recurrent, (64, 512)),
    *map(grouped, (4, 8)),
    Case(
        "A 31×31 depthwise convolution",
        """(float[1, 128, 56, 56] x, float[128, 1, 31, 31] w) => (y) {
             y = Conv<group = 128, pads = [15, 15, 15, 15]>(x, w) }""",
    ),
    Case(
        "A dynamic transposed convolution to 3 channels",
        """(float[1, 64, h, v] x, float[64, 3, 4, 4] w) => (y) {
             y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w) }""",
        {"h": 128, "v": 128},
    ),
    Case(
        "NonMaxSuppression of 20,000 boxes with no score threshold",
        """(float[1, 20000, 4] boxes, float[1, 1, 20000] scores) => (y)
             <int64[1] most = {100}, float[1] overlap = {0.5}> {
             y = NonMaxSuppression(boxes, scores, most, overlap) }""",
    ),
    *map(short_rows, (3, 12)),
    Case(
        "A product of two dynamic operands, with one column",
        "(float[m, k] a, float[k, n] b) => (y) { y = MatMul(a, b) }",
        {"m": 1024, "k": 1024, "n": 1},
        against_fixed=True,
    ),
)


def save_model(case: Case, path: Path) -> None:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> g {case.graph}')
    random = np.random.default_rng(0)
    for value in [it for it in model.graph.input if it.name.startswith("w")]:
        shape = [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        elements = random.standard_normal(shape) / np.sqrt(np.prod(shape) / shape[0])
        weight = onnx.numpy_helper.from_array(elements.astype(np.float32), value.name)
        model.graph.initializer.append(weight)
        model.graph.input.remove(value)
    onnx.save(onnx.shape_inference.infer_shapes(model), path)


def race(case: Case, peers: Sequence[Contender], folder: Path, options: argparse.Namespace) -> None:
    model = folder / "model.onnx"
    save_model(case, model)
    inputs = reference.make_inputs(model, case.extents)
    np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
    fixed = Plait([f"--dim={name}={n}" for name, n in case.extents.items()], "the fixed shape")
    contenders = [Plait([]), *([fixed] if case.against_fixed else peers)]
    for contender in contenders:
        contender.compile(case.name, folder)

    def milliseconds(contender: Contender) -> float:
        return contender.run(case.name, folder, options.seconds).milliseconds

    timers = {it.name: partial(milliseconds, it) for it in contenders}
    times = suite.take_turns(timers, options.rounds)
    expected = reference.expected_outputs(model, inputs)
    error = reference.worst_error(tools.load_arrays(folder / "plait.npy"), expected)
    if error > reference.TOLERANCE:
        sys.exit(f"{case.name}: differs by {error:.1e}")
    ours = times.pop("plait")
    rival = min(times, key=times.__getitem__)
    cells = f"{ours:.3f}", f"{times[rival]:.3f}", f"{ours / times[rival]:.2f}"
    print(ROW.format(case.name, *cells, rival), flush=True)


def main() -> None:
    options = suite.make_parser("weak-spots", __doc__, rounds=3, seconds=0.3).parse_args()
    peers = [InstalledPeer(name) for name in ("onnxruntime", "openvino")]
    suite.print_conditions(options)
    print(ROW.format("ms for each call", "Plait", "the best", "ratio", "which is"), flush=True)
    for case in CASES:
        with suite.scratch_folder() as folder:
            race(case, peers, folder, options)


if __name__ == "__main__":
    main()
