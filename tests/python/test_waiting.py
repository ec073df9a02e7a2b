"""Timeouts, futures, asyncio and Ctrl-C."""

import asyncio
import concurrent.futures
import os
import sys
import threading
import time

import numpy as np
import plait
import pytest
from numpy.testing import assert_array_equal

X = np.zeros(2, np.float32)
ENDLESS = {"tensors": (2**31 - 1, X), "scalars": (X,)}


@pytest.fixture
def loops(compiled):
    return plait.load(compiled("loops"))


@pytest.mark.parametrize("name", ENDLESS)
def test_a_timeout(loops, name):
    function = loops[name].options(timeout=0.02)
    with pytest.raises(TimeoutError, match="timed out after 20 ms"):
        function(*ENDLESS[name])
    assert isinstance(function.submit(*ENDLESS[name]).exception(), plait.DeadlineExceededError)
    assert_array_equal(loops["tensors"](3, X), [3, 3])


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "1s"])
def test_a_bad_timeout(loops, timeout):
    with pytest.raises(ValueError, match="positive number of seconds"):
        loops["tensors"].options(timeout=timeout)


@pytest.mark.parametrize("timeout", [1e300, float("inf")])
def test_a_huge_timeout_replaces_an_earlier_one(loops, timeout):
    function = loops["tensors"].options(timeout=1e-9).options(timeout=timeout)
    assert_array_equal(function(1000, X), [1000, 1000])


@pytest.mark.parametrize("name", ENDLESS)
def test_cancelling_a_task_cancels_its_call(loops, name):
    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(loops[name].call_async(*ENDLESS[name]), 0.02)
        return await loops["tensors"].call_async(3, x=X)

    assert_array_equal(asyncio.run(main()), [3, 3])


@pytest.mark.parametrize("name", ENDLESS)
def test_a_cancelled_call_ends(loops, name):
    future = loops[name].submit(*ENDLESS[name])
    assert not concurrent.futures.wait([future], 0.01).done
    assert future.cancel()
    assert concurrent.futures.wait([future], 60).done


def test_many_pending_calls_need_no_more_threads(compiled):
    gate = threading.Event()
    hosts = {"square": lambda x: x * x * gate.wait()}
    twice = plait.Context(plait.load(compiled("twice")), host_functions=hosts).main

    async def main():
        before = len(os.listdir("/proc/self/task"))  # noqa: PTH208
        tasks = [asyncio.create_task(twice.call_async([n])) for n in range(200)]
        await asyncio.sleep(0.05)
        more = len(os.listdir("/proc/self/task")) - before  # noqa: PTH208
        gate.set()
        return more, await asyncio.gather(*tasks)

    more, results = asyncio.run(main())
    assert more < 10
    assert_array_equal(np.concatenate(results), np.arange(200) ** 4)


def test_no_callback_stops_the_delivery_of_results(compiled, loops, caplog):
    gate = threading.Event()
    hosts = {"square": lambda x: x * gate.wait()}
    held = plait.Context(plait.load(compiled("twice")), host_functions=hosts).main.submit([1])
    endless = loops["tensors"].submit(*ENDLESS["tensors"])
    held.add_done_callback(lambda _: endless.result())
    held.add_done_callback(lambda _: sys.exit())
    gate.set()
    held.result(60)
    # Results are delivered in turn, so this one comes after those callbacks.
    assert_array_equal(plait.load(compiled("square")).main.submit([3]).result(60), [9])
    endless.cancel()
    raised = [record.exc_info[0] for record in caplog.records]
    assert raised == [plait.UnsupportedError, SystemExit]


def test_a_failure_comes_through_the_future(affine):
    with pytest.raises(ValueError, match='input 0 "x"'):
        asyncio.run(affine.main.call_async(X, X))


def test_everything_may_be_dropped_while_a_call_is_pending(compiled):
    future = plait.load(compiled("loops"))["tensors"].submit(1000, np.ones(2, np.float32))
    assert_array_equal(future.result(), [1001, 1001])


def test_other_threads_run_during_a_call(loops):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        call = pool.submit(loops["scalars"].options(timeout=0.2), X)
        turns = 0
        while not call.done():
            turns += call.running()
            time.sleep(0.001)
    assert turns > 3


INTERRUPTED = """
    import os, signal, sys, threading, numpy as np, plait
    loops, x = plait.load(sys.argv[1]), np.zeros(2, np.float32)

    def press(*delays):
        for delay in delays:
            threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
"""


def test_ctrl_c_ends_a_call_and_the_next_is_right(run_python, compiled):
    code = """
    for name, inputs in [("tensors", (2**31 - 1, x)), ("scalars", (x,))] * 2:
        try:
            press(0.03)
            loops[name](*inputs)
        except KeyboardInterrupt:
            print(loops["tensors"](2, x))
        signal.signal(signal.SIGINT, signal.default_int_handler)
    """
    assert run_python(INTERRUPTED + code, compiled("loops")) == "[2. 2.]\n" * 4


def test_one_ctrl_c_ends_a_blocking_call_in_asyncio(run_python, compiled):
    code = """
    import asyncio
    async def main():
        press(0.03)
        loops["scalars"](x)
    try:
        asyncio.run(main())
    except KeyboardInterrupt:
        print(loops["tensors"](2, x))
    """
    assert run_python(INTERRUPTED + code, compiled("loops")) == "[2. 2.]\n"


def test_a_handler_that_raises_ends_the_call(run_python, compiled):
    code = """
    signal.signal(signal.SIGINT, lambda *_: sys.exit("handled"))
    for name, inputs in [("tensors", (2**31 - 1, x)), ("scalars", (x,))]:
        try:
            press(0.03)
            loops[name](*inputs)
        except SystemExit as error:
            print(error, loops["tensors"](2, x))
    """
    assert run_python(INTERRUPTED + code, compiled("loops")) == "handled [2. 2.]\n" * 2


def test_a_handler_that_returns_lets_it_go_on_until_a_second_ctrl_c(run_python, compiled):
    code = """
    signal.signal(signal.SIGINT, lambda *_: print("handled"))
    for delays, timeout in ([0.03], 0.2), ([0.1, 0.2], 60):
        try:
            press(*delays)
            loops["scalars"].options(timeout=timeout)(x)
        except plait.Error as error:
            print(type(error).__name__)
    """
    printed = run_python(INTERRUPTED + code, compiled("loops")).split()
    assert printed[:3] == ["handled", "DeadlineExceededError", "handled"]
    assert printed[-1] == "CancelledError"


def test_ctrl_c_in_a_host_function(run_python, compiled):
    code = """
    import time
    twice = plait.Context(loops, host_functions={"square": lambda x: time.sleep(x[0]) or x})
    try:
        press(0.03)
        twice([600])
    except KeyboardInterrupt:
        print(twice([0]))
    """
    assert run_python(INTERRUPTED + code, compiled("twice")) == "[0]\n"
