"""What tracing takes and refuses, and where its errors point."""

import asyncio
import collections
import inspect
import math
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plait
import pytest
from plait import program as pp
from plait.program import Dim, Spec, TraceError

MATRIX = Spec(("n", 3))
Pair = collections.namedtuple("Pair", "low high")


def line_of(function, offset=0):
    return f"test_tracing.py:{function.__code__.co_firstlineno + offset}"


def assign(x):
    x[0] = 1


def accumulate(x):
    total = np.zeros(3, np.float32)
    total += x[0]


REFUSED = [
    (lambda x: x if x.sum() > 0 else -x, TraceError, "cannot branch on traced bool"),
    (lambda x: x if x.shape[0] == 1 else -x, TraceError, "cannot branch"),
    (lambda x: max(x[0, 0], 0), TraceError, "cannot branch"),
    (lambda x: math.exp(x[0, 0]), TraceError, "no Python number"),
    (lambda x: range(x.shape[0]), TraceError, "n is known only when the program runs"),
    (lambda x: np.zeros(x.shape), TraceError, "zeros, arange"),
    (lambda x: np.arange(x.shape[0]), TraceError, "arange of plait.program"),
    (lambda x: 1 in x, TraceError, "cannot branch"),
    (lambda x: list(x), TraceError, "is dynamic"),
    (lambda x: np.array([x, x]), TraceError, "asarray"),
    (lambda x: np.eye(3)[x.argmax(1)], TraceError, "asarray"),
    (lambda x: np.linalg.svd(x), TraceError, "np.linalg.svd is not supported"),
    (lambda x: np.nextafter(x, 1), TraceError, "np.nextafter is not supported"),
    (lambda x: np.add.reduceat(x, [0]), TraceError, "np.add.reduceat is not supported"),
    (lambda x: x.reshape(-1, order="F"), TraceError, "'order'"),
    (lambda x: x.T.ravel(order="K"), TraceError, "'order'"),
    (lambda x: x * 1j, TraceError, "complex128 is not supported"),
    (lambda x: x.squeeze(), TraceError, "name the axes"),
    (lambda x: pp.zeros(Dim("m")), TraceError, "no input of main has the dimension m"),
    (lambda x: x + np.ones(4), ValueError, r"cannot broadcast the shapes \(n, 3\), \(4,\)"),
    (lambda x: x @ np.ones((4, 2)), ValueError, "the extents 3 and 4 differ"),
    (lambda x: x[0].reshape(2, -1), ValueError, "cannot reshape"),
    (lambda x: x[:, 3], IndexError, "index 3 is out of range for axis 1"),
    (lambda x: x[:, [0, -4]], IndexError, "index -4 is out of range"),
    (lambda x: x[x], IndexError, "not float32"),
    (lambda x: x.sum(2), np.exceptions.AxisError, "no axis 2"),
    (lambda x: x & 1, TypeError, "bitwise_and"),
    (lambda x: x.astype(np.uint8) + 256, OverflowError, "256 is no uint8"),
    (lambda x: pp.cond(x > 0, np.sin, np.cos, x), ValueError, "must have one element"),
    (lambda x: pp.cond(x[0, 0], np.sum, np.sin, x), TypeError, "the branches differ"),
    (lambda x: pp.cond(x[0, 0], lambda: (x, x), lambda: [x]), TypeError, "differ in structure"),
    (lambda x: pp.fori_loop(0, 2, lambda _, y: y[:, 1:], x), ValueError, "takes the shape"),
    (lambda x: pp.fori_loop(0, 2, lambda _, y: y > 0, x), TypeError, "but gives traced bool"),
]


@pytest.mark.parametrize(("function", "kind", "words"), REFUSED)
def test_a_refusal_names_its_cause_and_the_users_line(function, kind, words):
    with pytest.raises(kind, match=f"^{line_of(function)}: .*{words}"):
        pp.trace(function, MATRIX)


def test_a_decorator_without_its_examples_is_refused():
    with pytest.raises(TypeError, match=r"@traced\(Spec"):
        pp.traced(assign)
    with pytest.raises(TypeError, match="a function and then its examples"):
        pp.trace(MATRIX)


def test_writing_in_place_is_refused():
    with pytest.raises(TraceError, match=rf"^{line_of(assign, 1)}: .*x.at\[index\].set"):
        pp.trace(assign, MATRIX)
    with pytest.raises(TraceError, match=rf"^{line_of(accumulate, 2)}: .*y = y \+ x"):
        pp.trace(accumulate, MATRIX)


def test_errors_at_run_time_name_the_users_line():
    def lookup(table, ids, other):
        rows = table[ids]
        return rows + other

    f = pp.trace(lookup, MATRIX, Spec("k", int), Spec((Dim("m", max=9), 3)))
    table = np.ones((2, 3), np.float32)
    assert f(table, [1, -2], other=table[:1]).tolist() == [[2, 2, 2]] * 2
    with pytest.raises(plait.FailedCheckError, match=f"{line_of(lookup, 1)}: an index is out"):
        f(table, [0, 2], table)
    shapes = re.escape("cannot broadcast the shapes (3, 3), (2, 3)")
    with pytest.raises(plait.FailedCheckError, match=f"{line_of(lookup, 2)}: {shapes}"):
        f(table, [0, 0, 0], table)
    with pytest.raises(plait.InvalidArgumentError, match="other"):
        f(table, [0], np.ones((10, 3), np.float32))
    with pytest.raises(TypeError, match=r"lookup takes \(table, ids, other\), got 1 by position"):
        f(table)


def test_nested_arguments_and_results_and_python_numbers():
    def step(weights, rate, mode):
        scaled = weights["layers"][0] * rate
        scaled += weights["bias"]
        return {"range": Pair(scaled.min(), scaled.max()), "same": [weights["bias"]], mode: None}

    weights = {"layers": [np.float32([1, 2])], "bias": np.float64(1)}
    f = pp.trace(step, weights, 0.1, "fast")
    result = f({"bias": 3.0, "layers": (np.float32([2, 4]),)}, mode="fast", rate=0.5)
    assert result == {"range": Pair(4, 5), "same": [3], "fast": None}
    assert result["range"].low.dtype == np.float32
    (signature,) = f.program.compile()[-1].functions.values()
    assert [x.name for x in signature.inputs] == ["weights.layers.0", "weights.bias", "rate"]
    assert [x.name for x in signature.outputs] == ["range.low", "range.high", "same.0"]
    with pytest.raises(TypeError, match="step takes"):
        f(weights, 0.1, "slow")


def test_constants_are_taken_as_they_are_when_used_and_skip_the_text(tmp_path):
    weights = np.random.default_rng(0).normal(size=(300, 200)).astype(">f4")
    before = weights.copy()

    def twice(x):
        first = x @ weights + x @ weights
        weights[:] = before * 2
        return first + x @ weights

    f = pp.trace(twice, Spec(300))
    weights[:] = 0
    assert len(f.program.text()) < 1500
    assert f.program.text().count('file "') == 2
    f.program.save(tmp_path / "twice.plait")
    x = np.ones(300, np.float32)
    np.testing.assert_allclose(plait.load(tmp_path / "twice.plait")(x), 4 * x @ before, atol=1e-3)


def test_equal_extents_are_seen_to_be_equal():
    def stencil(u):
        assert u[1:][1:].shape == u[1:-1].shape == np.diff(u, 2, axis=0).shape
        assert u.reshape(-1).shape == (3 * u.shape[0],)
        return u[2:] - 2 * u[1:-1] + u[:-2]

    assert "broadcast" not in pp.trace(stencil, MATRIX).program.text()


def test_jit_traces_once_for_each_signature():
    seen = []

    @pp.jit(static="axis")
    def total(x, *more, axis=0, scale=1):
        seen.append(x.shape)
        return sum(more, x).sum(axis) * scale

    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert total(x, x, scale=2).tolist() == [12, 20, 28]
    assert total(x + 1, x, scale=3).tolist() == [24, 36, 48]
    assert total(x, axis=1).tolist() == [3, 12]
    assert len(seen) == 2
    assert "call" not in pp.trace(lambda y: total(y) + 1, MATRIX).program.text()
    assert inspect.signature(total).parameters.keys() == {"x", "more", "axis", "scale"}
    with pytest.raises(TraceError, match="static="):
        total(x, scale=print)


def test_a_value_that_leaves_its_trace_is_refused():
    kept = []

    def leak(x):
        kept.append(x + 1)
        pp.cond(x[0, 0], lambda: kept.append(x * 2), lambda: None)
        with pytest.raises(TraceError, match="a trace that has ended, that of a branch"):
            kept[1] + x
        with pytest.raises(TraceError, match="another trace, that of leak"):
            pp.trace(lambda y: y + x, MATRIX)
        with ThreadPoolExecutor() as threads, pytest.raises(TraceError, match="another thread"):
            threads.submit(np.sin, x).result()
        return x

    pp.trace(leak, MATRIX)
    with pytest.raises(TraceError, match="dimension has escaped"):
        pp.trace(
            lambda x: (pp.fori_loop(0, 3, lambda i, _: kept.append(i), None), x[kept[2]]), MATRIX
        )
    with pytest.raises(TraceError, match="has escaped"):
        kept[0] * 2
    with pytest.raises(TraceError, match=f"value from {line_of(leak, 1)} .* has ended"):
        pp.trace(lambda x: x + kept[0], MATRIX)


def test_each_thread_and_task_has_its_own_pin():
    async def part(x, device, ufunc):
        with pp.device(device):
            await asyncio.sleep(0)
            return ufunc(x)

    async def parts(x):
        return await asyncio.gather(part(x, 1, np.sin), part(x, 2, np.cos))

    def both(x):
        with pp.device(3), ThreadPoolExecutor() as threads:
            inner = threads.submit(pp.trace, np.tanh, MATRIX).result()
        assert " on " not in inner.program.text()
        return asyncio.run(parts(x)), np.exp(x)

    pins = re.findall(r"(sin|cos|exp)\(.*\)( on \d)?", pp.trace(both, MATRIX).program.text())
    assert pins == [("sin", " on 1"), ("cos", " on 2"), ("exp", "")]


def test_functions_of_a_program_share_its_state():
    total = pp.State(np.zeros(20, np.float32), name="total")

    def add(x):
        def step(_, count):
            total.value += x
            return count + 1

        pp.cond(x > 0, lambda: pp.fori_loop(0, 2, step, 0), lambda: 0)

    program = pp.Program(pp.trace(add, Spec(())), pp.trace(lambda: total.value[-1], name="get"))
    assert [program["add"](x) for x in (1, -5, 2)] == [None] * 3
    assert program["get"]() == 6
    assert program.new_context()["get"]() == 0
    program.context.state.reset()
    assert program["get"]() == 0
    with pytest.raises(TraceError, match="only traced functions"):
        total.value  # noqa: B018
    with pytest.raises(TraceError, match="belongs to one module"):
        pp.trace(lambda: program["get"]() + total.value)()
    with pytest.raises(TraceError, match="use trace"):
        pp.jit(add)(np.float32(1))
