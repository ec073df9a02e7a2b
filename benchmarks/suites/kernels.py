"""Times single kernels against the limits of the machine, and one core against two.

Each kernel takes turns with plait-limits, in fresh processes, and a share is the median of the
rounds' shares. All operands are inputs, so a product's time includes packing one of them. Memory
bandwidth is the best of the ways to read, for a sum, and to copy, for the others. Every result is
checked against ONNX Runtime.
"""

import argparse
import os
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import onnx

from benchmarks import models, suite, tools
from benchmarks.suites.subject import Subject

ROW = "{:<34} {:>9} {:>9} {:>6}  {}"
PARTS = ("matmul", "sweep", "memory", "cores")
# Powers of two, their neighbours, primes, and sizes that leave one row or column over.
SIZES = (192, 193, 224, 255, 256, 257, 321, 384, 449, 512, 513, 640, 769, 897, 1021, 1025, 1100)
ELEMENTS = 256 * 2**20 // 4
ROW_LENGTHS = (1024, 65536)


def one_node(node: str, **inputs: Sequence[int]) -> str:
    """A model in ONNX's text form."""
    declared = ", ".join(f"float{list(shape)} {name}" for name, shape in inputs.items())
    return f'<ir_version: 10, opset_import: ["": 18]> g ({declared}) => (y) {{ y = {node} }}'


def limit(seconds: float, *probes: str) -> float:
    command = tools.tool_path("plait-limits")
    return max(float(tools.run_command([command, probe, str(seconds)])) for probe in probes)


class Bench:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder = folder
        self.rounds: int = options.rounds
        self.seconds: float = options.seconds

    def timer(self, model: Path) -> Callable[..., float]:
        """Compiles and checks the model. The timer takes flags, and gives a call's seconds."""
        subject = Subject(model, self.folder)
        module, inputs = subject.compile("kernel"), self.folder / "inputs.npy"
        tools.save_arrays(inputs, list(subject.inputs.values()))
        os.sync()  # Or writing the files out would take a core.
        flags = f"--input=*{inputs}", f"--benchmark_min_time={self.seconds}s"
        return partial(suite.seconds_of, module, *flags)

    def rate(self, name: str, text: str, amount: int, probes: Sequence[str], least: float) -> None:
        onnx.save(onnx.parser.parse_model(text), self.folder / "kernel.onnx")
        timer = self.timer(self.folder / "kernel.onnx")
        pairs = [(amount / timer(), limit(self.seconds, *probes)) for _ in range(self.rounds)]
        ours, best = (f"{statistics.median(rates) / 1e9:.1f}" for rates in zip(*pairs, strict=True))
        share = statistics.median(rate / most for rate, most in pairs)
        target = f"at least {least:.0%}: {suite.verdict(share >= least)}"
        print(ROW.format(name, ours, best, f"{share:.0%}", target), flush=True)

    def matmul(self, size: int, least: float) -> None:
        text = one_node("MatMul(a, b)", a=[size, size], b=[size, size])
        self.rate(f"matmul, {size}³, GFLOP/s", text, 2 * size**3, ["fma"], least)

    def memory(self) -> None:
        text = one_node("ReduceSum(x)", x=[ELEMENTS])
        self.rate("sum, GB/s", text, 4 * ELEMENTS, ["read"], 0.8)
        for length in ROW_LENGTHS:
            shape, row = [ELEMENTS // length, length], [length]
            for name, text in {
                "softmax": one_node("Softmax(x)", x=shape),
                "layer norm": one_node("LayerNormalization(x, w, b)", x=shape, w=row, b=row),
            }.items():
                label = f"{name}, rows of {length}, GB/s"
                self.rate(label, text, 8 * ELEMENTS, ["copy", "stream"], 0.8)

    def cores(self) -> None:
        timer = self.timer(models.fetch("bert-base"))
        timers = {str(count): partial(timer, f"--device=cpu,threads={count}") for count in (1, 2)}
        one, two = suite.take_turns(timers, self.rounds).values()
        cells = f"{two * 1e3:.1f}", f"{one * 1e3:.1f}", f"{one / two:.2f}"
        print(
            ROW.format("BERT-base, two cores and one, ms", *cells, suite.at_least(1.8, one / two))
        )


def main() -> None:
    parser = suite.make_parser("kernels", __doc__, rounds=5, seconds=0.2)
    suite.add_names(parser, "--parts", PARTS)
    parser.add_argument(
        "--sizes", type=suite.above_zero(int), nargs="+", default=SIZES, help="of the sweep"
    )
    options = parser.parse_args()
    suite.print_conditions(options)
    print(ROW.format("", "Plait", "limit", "share", "target"), flush=True)
    with suite.scratch_folder() as folder:
        bench = Bench(folder, options)
        if "matmul" in options.parts:
            bench.matmul(1024, 0.9)
        for size in options.sizes if "sweep" in options.parts else ():
            bench.matmul(size, 0.6)
        if "memory" in options.parts:
            bench.memory()
        if "cores" in options.parts:
            bench.cores()


if __name__ == "__main__":
    main()
