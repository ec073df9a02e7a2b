"""Measures how long a call on CPU devices goes on after it has been told to stop.

Each round stops the call at another moment, up to --seconds into it, and then checks that a small
call in the same context is right. A delay runs from the timeout, or from the signal, until the
caller has its error or the tool has exited.
"""

import os
import signal
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import plait

from benchmarks import models, suite, tools

MOST_SECONDS = 0.050
ROW = "{:<58} {:>7} {:>7}  {}"
ENDLESS = 2**31 - 1
LONG_SEQUENCE = 512

PROGRAM = """
imported function wait { %x = input f32[n] %y = result f32[n] return %y }

function product {
  %a = input f32[m, k]
  %b = input f32[k, n]
  %y = compute f32[m, n] (i, j) sum(l < k) %a[i, l] * %b[l, j]
  return %y
}
function reduction {
  %x = input f32[n]
  %y = compute f32[] () max(i < n, j < n, k < n) %x[i] * %x[j] + %x[k]
  return %y
}
function scan {
  %x = input f32[n]
  %y = update %x serial(i < n, k < n) set [k] = current(k) * 0.5 + current(i)
  return %y
}
function order {
  %x = input f32[n]
  %y = sort i64[n] (j < n) ascending %x[j]
  return %y
}
function move {
  %x = input f32[n]
  %y = compute f32[n] (i) -%x[i]
  return %y
}
function counting {
  %trips = input i64[]
  read m = %trips[]
  call count(0, 0, m) while 0 < m defines trips, total
  %y = compute i64[] () total
  return %y
}
private function count {
  arguments trip, total, m
  return i64(trip + 1 < m), trip + 1, (total * 3 + trip) % 1000
}
function recursion {
  %depth = input i64[]
  read m = %depth[]
  call branch(m) defines leaves
  %y = compute i64[] () leaves
  return %y
}
private function branch {
  arguments m
  call branch(max(m - 1, 0)) if 0 < m else leaf defines left
  call branch(max(m - 1, 0)) if 0 < m else leaf defines right
  return (left + right) % 1000
}
private function leaf { arguments m return 1 }
function reading {
  %x = input i64[]
  call descend(%x) while true
  %y = result i64[]
  return %y
}
private function descend {
  %x = input i64[]
  %y = compute i64[] () %x[] - 1
  read left = %y[]
  return i64(0 < left), %y
}
function waiting { %x = input f32[n] call wait(%x) %y = result f32[n] return %y }
"""

# Each device sums half of the terms, and both need the total.
SHARDED = """
function main {
  %x = input f32[n]
  %terms = compute f32[n, 2] (i, j) %x[i] + f32(j) sharded [1: 1 1] on 0 1
  %total = compute f32[n] (i) sum(j < 2) %terms[i, j] sharded [1: 1 1] on 0 1
  %y = compute f32[n, 2] (i, j) %total[i] * f32(j) sharded [1: 1 1] on 0 1
  return %y
}
"""

# Starts a call, stops it after that many seconds, and gives the delay.
Trial = Callable[[float], float]


def with_timeout(function: Any, inputs: tuple[Any, ...], seconds: float) -> float:
    """If the call ends by itself before that, the next gets half the time."""
    limited = function.options(timeout=seconds)
    start = time.perf_counter()
    try:
        limited(*inputs)
    except plait.DeadlineExceededError:
        return time.perf_counter() - start - seconds
    return with_timeout(function, inputs, seconds / 2)


@contextmanager
def ctrl_c_after(seconds: float, process: int) -> Iterator[list[float]]:
    """Gives a list that gets the moment of the signal."""
    sent: list[float] = []

    def press() -> None:
        sent.append(time.perf_counter())
        os.kill(process, signal.SIGINT)

    timer = threading.Timer(seconds, press)
    timer.start()
    try:
        yield sent
    finally:
        timer.cancel()


def with_ctrl_c(action: Callable[[], Any], seconds: float) -> float:
    with ctrl_c_after(seconds, os.getpid()) as sent, suppress(KeyboardInterrupt):
        while True:
            action()
    return time.perf_counter() - sent[0]


def of_tool(command: list[Any], seconds: float) -> float:
    """The tool says which inputs it has chosen just before its first call."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr is not None
        process.stderr.readline()
        with ctrl_c_after(seconds, process.pid) as sent:
            process.stderr.read()
            process.wait()
    return time.perf_counter() - sent[0]


def checked(trial: Trial, small_call: Callable[[], Any]) -> Trial:
    expected = small_call()

    def run(seconds: float) -> float:
        delay = trial(seconds)
        np.testing.assert_equal(small_call(), expected)
        return delay

    return run


def behind_a_call(context: Any, seconds: float) -> float:
    """The context has a budget, so this waits on a fence that the endless call never signals."""
    endless = context["reading"].submit(ENDLESS)
    try:
        start = time.perf_counter()
        delay = with_timeout(context["move"], (np.ones(1, np.float32),), seconds)
        assert time.perf_counter() - start >= seconds, "the call did not wait"
        return delay
    finally:
        endless.cancel()


def program_trials(_: Path) -> Iterator[tuple[str, Trial]]:
    module = plait.compile(PROGRAM)
    square = np.ones((6000, 6000), np.float32)
    keys = np.random.default_rng(0).random(10_000_000, np.float32)
    cases: list[tuple[str, str, tuple[Any, ...], tuple[Any, ...]]] = [
        ("a product of 6,000³", "product", (square, square), (square[:3, :3].copy(),) * 2),
        ("a reduction to one element", "reduction", (keys[:5000],), (keys[:5],)),
        ("a scalar loop in one workgroup", "scan", (keys,), (keys[:5],)),
        ("a sort of 10 million keys", "order", (keys,), (keys[:5],)),
        ("a loop of integers", "counting", (ENDLESS,), (5,)),
        ("recursion", "recursion", (60,), (5,)),
        ("a loop that reads from its device", "reading", (ENDLESS,), (5,)),
    ]
    for spec in ("cpu", "cpu,threads=0"):
        context = plait.Context(module, device=spec, host_functions={"wait": lambda x: x})
        for title, name, large, small in cases:
            trial = partial(with_timeout, context[name], large)
            yield f"{title}, {spec}", checked(trial, partial(context[name], *small))


def sleep_for(seconds: Any) -> Any:
    time.sleep(float(seconds[0]))
    return seconds


def waiting_trials(_: Path) -> Iterator[tuple[str, Trial]]:
    module = plait.compile(PROGRAM)
    hosts = {"wait": sleep_for}
    zero = np.zeros(1, np.float32)
    context = plait.Context(module, device="cpu,memory=private,budget=4GiB", host_functions=hosts)
    move, reading, waiting = context["move"], context["reading"], context["waiting"]
    copy = partial(with_timeout, move, (np.zeros(1 << 28, np.float32),))
    yield "a copy of 1 GiB", checked(copy, partial(move, zero))
    yield (
        "a wait behind an endless call",
        checked(partial(behind_a_call, context), partial(move, zero)),
    )
    yield (
        "Ctrl-C in Python: a loop",
        checked(partial(with_ctrl_c, partial(reading, ENDLESS)), partial(reading, 5)),
    )
    yield (
        "Ctrl-C in Python: a host function that sleeps",
        checked(partial(with_ctrl_c, partial(waiting, zero + 600)), partial(waiting, zero)),
    )


def collective_trials(_: Path) -> Iterator[tuple[str, Trial]]:
    function = plait.compile(SHARDED, device=["cpu", "cpu"]).main
    for mebibytes in (64, 512):
        trial = partial(with_timeout, function, (np.zeros(mebibytes << 18, np.float32),))
        small = partial(function, np.ones(3, np.float32))
        yield f"an all-reduce of {mebibytes} MiB on two devices", checked(trial, small)


def long_bert() -> Path:
    """BERT-base at the most tokens that it takes. PyTorch exports it once."""
    path = models.path_of(f"bert-base-{LONG_SEQUENCE}")
    if not path.exists():
        from benchmarks.zoo.program import export
        from benchmarks.zoo.timed import bert_base

        with models.whole_or_not_at_all(path) as scratch:
            export(bert_base(LONG_SEQUENCE), scratch, dynamo=False)
    return path


def with_release(load: Callable[[], Any], inputs: tuple[Any, ...], seconds: float) -> float:
    """Nothing but the call holds its context, so the delay includes closing that."""
    function = load().main.options(timeout=seconds)
    start = time.perf_counter()
    future = function.submit(*inputs)
    del function
    future.exception()
    del future
    return time.perf_counter() - start - seconds


def bert_trials(folder: Path) -> Iterator[tuple[str, Trial]]:
    for tokens, source in ((128, models.fetch("bert-base")), (LONG_SEQUENCE, long_bert())):
        path, weights = folder / f"{tokens}.plait", folder / f"{tokens}.safetensors"
        module = plait.compile(source, output=path, export_parameters=weights)
        inputs = (np.ones((1, tokens), np.int64),) * 3
        for spec in ("cpu", "cpu,threads=0"):
            function = plait.Context(module, device=spec, parameters=weights).main
            trial = partial(with_timeout, function, inputs)
            yield f"BERT-base, {tokens} tokens, {spec}", checked(trial, partial(function, *inputs))
    del function, trial  # Or the next contexts would share its packed weights.
    for spec in ("cpu", "cpu,memory=private"):
        load = partial(plait.Context, module, device=spec, parameters=weights)
        yield f"Ctrl-C in Python: packing BERT-base, {spec}", partial(with_ctrl_c, load)
    yield "BERT-base, with its context released meanwhile", partial(with_release, load, inputs)
    command = [tools.tool_path("plait-benchmark-module"), f"--module={path}"]
    command += [f"--parameters={weights}", "--benchmark_min_time=1min"]
    title = "Ctrl-C in plait-benchmark-module: BERT-base, to its exit"
    yield title, lambda seconds: of_tool(command, 8 * seconds)  # Also after its first call.


def main() -> None:
    parser = suite.make_parser("cancellation", __doc__, rounds=7, seconds=0.08)
    groups = {
        "programs": program_trials,
        "waits": waiting_trials,
        "collectives": collective_trials,
        "bert": bert_trials,
    }
    suite.add_names(parser, "--only", list(groups))
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    suite.print_conditions(options)
    print(ROW.format("Delay in ms", "median", "most", f"target: {MOST_SECONDS * 1e3:.0f} ms"))
    moments = np.linspace(0, options.seconds, options.rounds + 1)[1:]
    with suite.scratch_folder() as folder:
        for group in options.only:
            for title, trial in groups[group](folder):
                delays = [trial(float(moment)) for moment in moments]
                figures = (f"{1e3 * it:.1f}" for it in (statistics.median(delays), max(delays)))
                verdict = suite.verdict(max(delays) <= MOST_SECONDS)
                print(ROW.format(title, *figures, verdict), flush=True)


if __name__ == "__main__":
    main()
