"""Times calls, dispatches, hops between devices and the VM, beside IREE.

The programs are chains of dependent 4×4 matrix products, whose operands are inputs. Each runtime
compiles them with its own compiler and times them with its own benchmark tool, in turns and in
fresh processes, and each result is checked. Plait has its default settings. A time is the median of
the rounds' means.
"""

import argparse
import itertools
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

import numpy as np

from benchmarks import suite, tools
from benchmarks.peer import CORES, IREE_CPU_FLAGS

IREE = Path(sys.executable).parent
IREE_SETTINGS = {
    "local-task": ("local-task", []),
    "spinning": ("local-task", ["--task_worker_spin_us=200"]),
    "local-sync": ("local-sync", []),
}
ROW = "{:<22} {:>9} {:>11} {:>9} {:>11} {:>6}  {}"
LOOP_TRIPS = 100_000
LOOP = """func.func @main(%trips: {0}) -> {0} {{
  %zero = arith.constant 0 : {0}
  %one = arith.constant 1 : {0}
  %factor = arith.constant 31 : {0}
  {1}
  return %result : {0}
}}"""
STRUCTURED = "VM loop, scf.for"
LOOP_FORMS = {
    STRUCTURED: """
        %result = scf.for %trip = %zero to %trips step %one iter_args(%a = %one) -> {0} : {0} {{
          %product = arith.muli %a, %factor : {0}
          %mixed = arith.xori %product, %trip : {0}
          scf.yield %mixed : {0}
        }}""",
    # With the test at the bottom, as Plait's bytecode has it.
    "VM loop, as branches": """
          cf.br ^top(%one, %zero : {0}, {0})
        ^top(%a: {0}, %trip: {0}):
          %product = arith.muli %a, %factor : {0}
          %result = arith.xori %product, %trip : {0}
          %next = arith.addi %trip, %one : {0}
          %more = arith.cmpi slt, %next, %trips : {0}
          cf.cond_br %more, ^top(%result, %next : {0}, {0}), ^end
        ^end:""",
}


@dataclass
class Chain:
    name: str
    steps: int
    devices: int

    def as_pir(self) -> str:
        """Pins count modulo the devices, and steps whose pins differ are never fused."""
        lines = ["function main {", "%v0 = input f32[4, 4]", "%w = input f32[4, 4]"]
        lines += [
            f"%v{n + 1} = compute f32[4, 4] (i, j) sum(k < 4) %v{n}[i, k] * %w[k, j] on {n}"
            for n in range(self.steps)
        ]
        return "\n".join([*lines, f"return %v{self.steps} }}"])

    def as_mlir(self) -> str:
        matrix = "tensor<4x4xf32>"

        def on(value: str, device: int) -> str:
            return f"flow.tensor.transfer {value} : {matrix} to #hal.device.promise<@d{device}>"

        lines = [
            f"func.func @main(%v0: {matrix}, %w0: {matrix}) -> {matrix} {{",
            f"%zeros = arith.constant dense<0.0> : {matrix}",
        ]
        lines += [f"%w{device} = {on('%w0', device)}" for device in range(1, self.devices)]
        for step in range(self.steps):
            operand, device = f"%v{step}", step % self.devices
            if step > 0 and self.devices > 1:
                lines.append(f"%moved{step} = {on(operand, device)}")
                operand = f"%moved{step}"
            lines.append(
                f"%v{step + 1} = linalg.matmul ins({operand}, %w{device} : {matrix}, {matrix}) "
                f"outs(%zeros : {matrix}) -> {matrix}"
            )
        return "\n".join([*lines, f"return %v{self.steps} : {matrix} }}"])

    def value_flags(self, folder: Path) -> list[str]:
        """The inputs and the result. Each step rotates the columns, so a lost one shows."""
        first = np.arange(16, dtype=np.float32).reshape(4, 4)
        factor = np.roll(np.eye(4, dtype=np.float32), 1, axis=1)
        arrays = first, factor, first @ np.linalg.matrix_power(factor, self.steps)
        flags = []
        for index, flag in enumerate(["--input", "--input", "--expected_output"]):
            np.save(folder / f"{index}.npy", arrays[index])
            flags.append(f"{flag}=@{folder}/{index}.npy")
        return flags


CHAINS = (Chain("one dispatch", 1, 1), Chain("chain of 201", 201, 1), Chain("201 hops", 201, 2))
Timers = dict[str, Callable[[], float]]


def seconds_in_iree(*flags: str) -> float:
    return float(suite.report_of(IREE / "iree-benchmark-module", *flags)["seconds"])


def compile_with_iree(text: str, module: Path, flags: list[str]) -> list[str]:
    """Gives the flags that call it."""
    source = module.with_suffix(".mlir")
    source.write_text(text)
    tools.run_command([IREE / "iree-compile", source, *flags, "-o", module])
    return [f"--module={module}", "--function=main"]


def iree_timers(chain: Chain, folder: Path, values: list[str], length: str) -> Timers:
    targets = [f"--iree-hal-target-device=d{n}=local[{n}]" for n in range(chain.devices)]
    call = compile_with_iree(chain.as_mlir(), folder / "chain.vmfb", targets + IREE_CPU_FLAGS)
    timers: Timers = {}
    for name, (driver, extra) in IREE_SETTINGS.items():
        flags = [*call, *[f"--device={driver}"] * chain.devices, *extra]
        flags.append(f"--task_topology_group_count={max(CORES // chain.devices, 1)}")
        tools.run_command([IREE / "iree-run-module", *flags, *values])
        timers[name] = partial(seconds_in_iree, *flags, *values[:-1], length)
    return timers


def print_row(name: str, times: dict[str, float], rivals: list[str], most: float) -> None:
    share = times["plait"] / min(times[rival] for rival in rivals)
    cells = [
        f"{times[key] * 1e6:.2f}" if key in times else "-" for key in ["plait", *IREE_SETTINGS]
    ]
    print(ROW.format(name, *cells, f"{share:.2f}", suite.at_most(most, share)), flush=True)


def inspect_chain(chain: Chain, folder: Path) -> str:
    """What a trace of one call shows, and what the runtime costs once it is warm."""
    module, trace = folder / "chain.plait", folder / "trace.json"
    suite.time_module(module, "--benchmark_min_time=1x", f"--trace={trace}")
    events = json.loads(trace.read_text())["traceEvents"]
    dispatches = sorted((it for it in events if it.get("cat") == "dispatch"), key=lambda x: x["ts"])
    threads = [event["args"]["thread"] for event in dispatches]
    changes = sum(a != b for a, b in itertools.pairwise(threads))
    copies = sum(event["name"].startswith("copy ") for event in events)
    command: list[tools.Word] = [tools.tool_path("plait-steady-state"), f"--module={module}"]
    steady = json.loads(tools.run_command(command))
    return (
        f"{chain.name}: {len(threads)} dispatches and {copies} copies; {len(set(threads))} "
        f"threads, changing {changes} times; {steady['allocations']} allocations in "
        f"{steady['calls']} warm calls; then {steady['idle_use']:.2%} of a core when idle"
    )


def race_chain(chain: Chain, folder: Path, options: argparse.Namespace) -> None:
    length = f"--benchmark_min_time={options.seconds}s"
    values = chain.value_flags(folder)
    source, module = folder / "chain.pir", folder / "chain.plait"
    source.write_text(chain.as_pir())
    devices = ["--device=cpu,memory=private"] * chain.devices if chain.devices > 1 else []
    tools.compile_model(source, module, devices)
    timers: Timers = {"plait": partial(suite.seconds_of, module, *values, length)}
    times = suite.take_turns(timers | iree_timers(chain, folder, values, length), options.rounds)
    if chain.devices == 1:
        print_row(chain.name, times, list(IREE_SETTINGS), 0.5)
    else:  # Without threads, IREE's two devices could never work at once.
        print_row(chain.name, times, ["local-task", "spinning"], 0.2)


def race_loop(folder: Path, options: argparse.Namespace) -> None:
    """Plait compiles the scf.for on 64 bits. IREE gets whichever width it runs faster."""
    source, module = folder / "loop.mlir", folder / "loop.plait"
    source.write_text(LOOP.format("i64", LOOP_FORMS[STRUCTURED].format("i64")))
    tools.compile_model(source, module, [])
    result = reduce(lambda a, trip: (a * 31 ^ trip) % 2**64, range(LOOP_TRIPS), 1)
    np.save(folder / "result.npy", np.uint64(result).view(np.int64))
    call = [f"--input={LOOP_TRIPS}", f"--benchmark_min_time={options.seconds}s"]
    expected = f"--expected_output=@{folder}/result.npy"
    timers: Timers = {"plait": partial(suite.seconds_of, module, *call, expected)}
    widths = "i32", "i64"
    flags = ["--iree-hal-target-device=local", *IREE_CPU_FLAGS]
    for (name, form), width in itertools.product(LOOP_FORMS.items(), widths):
        text = LOOP.format(width, form.format(width))
        timers[name + width] = partial(
            seconds_in_iree,
            *compile_with_iree(text, folder / f"loop{len(timers)}.vmfb", flags),
            "--device=local-sync",
            *call,
        )
    times = suite.take_turns(timers, options.rounds)
    for name in LOOP_FORMS:
        best = min(times[name + width] for width in widths)
        print_row(name, {"plait": times["plait"], "local-sync": best}, ["local-sync"], 0.5)


def main() -> None:
    options = suite.make_parser("dispatch", __doc__, rounds=5, seconds=0.2).parse_args()
    suite.print_conditions(options)
    print(ROW.format("µs for each call", "plait", *IREE_SETTINGS, "share", "target"))
    notes = []
    with suite.scratch_folder() as folder:
        for chain in CHAINS:
            race_chain(chain, folder, options)
            notes.append(inspect_chain(chain, folder))
        race_loop(folder, options)
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
