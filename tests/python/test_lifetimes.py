"""Dropping things, exiting and forking. A process must end well, and say nothing."""

import gc
import itertools
import os
import pickle
import weakref

import numpy as np
import plait
import pytest

FORKS = pytest.mark.unsanitized("a child of fork may start no thread", only="thread")


def test_objects_go_in_any_order(compiled):
    for order in itertools.permutations(range(4)):
        module = plait.load(compiled("square"))
        context = plait.Context(module)
        function = context.main.options(keep_on_device=True)
        objects = [module, context, function, function([2])]
        future, array = function.submit(objects[3]), objects[3].numpy()
        del module, context, function
        for index in order:
            objects[index] = None
        assert (future.result().numpy(), array) == (16, 4)


def test_a_module_goes_without_the_garbage_collector(compiled):
    gc.disable()
    try:
        before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
        for _ in range(20):
            module = plait.load(compiled("square"))
            assert module([2]) == 4
            context = weakref.ref(module.context)
            del module
            assert context() is None
        assert len(os.listdir("/proc/self/fd")) <= before  # noqa: PTH208
    finally:
        gc.enable()


def test_a_pending_call_lets_go_of_its_input(compiled):
    x = np.arange(3)
    future = plait.load(compiled("square")).main.submit(x)
    x = weakref.ref(x)
    future.result()
    assert x() is None


BUSY_AT_EXIT = {
    "pending calls": """
        calls = [loops["tensors"].submit(2**31 - 1, x), loops["scalars"].submit(x)]
        calls += [twice(np.square).submit([n]) for n in range(20)]
    """,
    "daemon threads": """
        square = twice(np.square)
        in_background(lambda: loops["tensors"](2**31 - 1, x))
        in_background(lambda: loops["scalars"](x))
        in_background(lambda: [square([2]) for _ in iter(int, 1)])
        in_background(lambda: [loops["tensors"](1, [0, 0]) for _ in iter(int, 1)])
    """,
    "host functions": """
        stuck = twice(lambda x: time.sleep(600)).submit([1])
        spinning = twice(lambda x: [0 for _ in iter(int, 1) if False]).submit([1])
    """,
}


@pytest.mark.parametrize("case", BUSY_AT_EXIT)
def test_the_interpreter_exits_while_work_is_under_way(run_python, compiled, case):
    start = """
        import sys, threading, time, numpy as np, plait
        loops, x = plait.load(sys.argv[1]), np.zeros(2, np.float32)
        module = plait.load(sys.argv[2])
        twice = lambda square: plait.Context(module, host_functions={"square": square}).main
        in_background = lambda work: threading.Thread(target=work, daemon=True).start()
    """
    end = """
        time.sleep(0.05)
        print("done")
    """
    code = start + BUSY_AT_EXIT[case] + end
    assert run_python(code, compiled("loops"), compiled("twice")) == "done\n"


@FORKS
def test_a_child_of_fork_works_or_says_why_not(run_python, compiled):
    code = """
        import multiprocessing, sys, warnings, numpy as np, plait
        warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, about threads.
        square, history, loops = map(plait.load, sys.argv[1:])
        earlier = square.main.submit([3]).result()
        history(1)
        pending = loops["tensors"].submit(2**31 - 1, [0, 0])

        def child(n):
            errors = []
            for attempt in lambda: history(2), pending.result, pending.exception:
                try:
                    attempt()
                except plait.UnsupportedError as error:
                    errors.append("fork" in str(error))
            large = square(np.arange(10**6))[n], square.main.submit(earlier).result()[0]
            return *map(int, large), int(plait.Context(history)(n)), *errors

        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(*pool.map(child, [4, 5]), history(2), pending.cancel())
    """
    printed = run_python(code, *map(compiled, ["square", "history", "loops"]))
    assert printed == "(16, 81, 4, True, True, True) (25, 81, 5, True, True, True) 12 True\n"


def test_a_module_is_pickled_without_its_file_or_its_state(programs):
    history = plait.compile(programs["history"], cache=False)
    assert history(1) == 1
    copy = pickle.loads(pickle.dumps(history))
    assert (copy(2), history(3)) == (2, 13)
    for bound in history.context, history.main:
        with pytest.raises(TypeError, match=r"pickle its plait\.Module"):
            pickle.dumps(bound)


@pytest.mark.parametrize("method", [pytest.param("fork", marks=FORKS), "spawn"])
def test_a_pool_takes_a_module(run_python, compiled, method):
    code = """
    import multiprocessing, sys, plait
    square = plait.load(sys.argv[1])
    square([1])
    with multiprocessing.get_context(sys.argv[2]).Pool(1) as pool:
        print(*pool.map(square, [[2], [3]]))
    """
    assert run_python(code, compiled("square"), method, may_warn=True) == "[4] [9]\n"
