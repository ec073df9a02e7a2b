"""Programs that call other modules, on several devices, and what is left when they are dropped."""

import contextlib
import functools
import gc
import itertools
import operator
import os
import random
import types
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx.parser
import plait
import pytest
from plait import program as pp
from plait.program import Dim, Spec, TraceError

from samples.systolic_array import systolic_array

VECTOR = Spec("n")
X = np.float32([1, 2, 3])


def onnx_model(operator):
    text = f"""<ir_version: 10, opset_import: ["": 20]>
               model (float[N] x) => (float[N] y) {{ y = {operator}(x) }}"""
    return plait.compile(onnx.parser.parse_model(text).SerializeToString())


def test_modules_whose_functions_share_a_name_mix_freely():
    negate, absolute = pp.external(onnx_model("Neg")), pp.external(onnx_model("Abs"))
    shared = pp.trace(lambda x: x + 1, VECTOR)
    left = pp.trace(lambda x: negate(shared(x)), VECTOR)
    right = pp.trace(lambda x: np.tile(shared(absolute(x=x)), 2), VECTOR)
    both = pp.trace(lambda x: (right(left(x)), left(x), absolute(x)), VECTOR)
    assert "-> (result.0: float32[2*n], " in repr(both)
    assert [y.tolist() for y in both(X)] == [[3, 4, 5] * 2, [-2, -3, -4], [1, 2, 3]]
    assert len(both.program.compile()) == 6
    assert right(negate(X)).tolist() == [2, 3, 4] * 2


def test_a_call_is_checked_at_the_callers_line():
    callee = pp.trace(np.add, Spec(Dim("m", max=4)), Spec("m"), name="add")
    with pytest.raises(TypeError, match=r"test_modules.py:\d+: add takes .* not traced float64"):
        pp.trace(lambda x: callee(x, x), Spec(3, float))
    with pytest.raises(ValueError, match=r"extent of 0\.\.4 along axis 0, not \(5,\)"):
        pp.trace(lambda x: callee(x, x), Spec(5))
    caller = pp.trace(lambda x: callee(x, X), VECTOR)
    assert caller(X).tolist() == [2, 4, 6]
    with pytest.raises(plait.FailedCheckError, match=r"test_modules.py:\d+: add takes"):
        caller(X[:2])
    with pp.device(1), pytest.raises(TraceError, match="already placed"):
        caller(X)


def test_a_program_lists_its_functions_and_links_as_a_context_does():
    program = pp.trace(np.negative, VECTOR).program
    assert (list(program), "other" in program) == (["negative"], False)
    with pytest.raises(plait.NotFoundError, match="there are: negative"):
        program["other"]
    assert list(program.new_context(link=onnx_model("Abs"))) == ["main", "negative"]


def test_host_functions_run_in_order_and_may_give_any_length():
    log = []
    note = pp.HostFunction(lambda x: log.append(x.tolist()), VECTOR)
    unique = pp.HostFunction(lambda x: {"all": np.unique(x)}, VECTOR, returns={"all": Spec("m")})

    @pp.traced(VECTOR)
    def main(x):
        pp.fori_loop(0, 2, lambda i, _: note(x * i), None)
        return unique(x)["all"] + 1

    assert main(np.float32([3, 1, 3])).tolist() == [2, 4]
    assert log == [[0, 0, 0], [3, 1, 3]]


def test_pins_by_name_and_the_kinds_of_a_callee(kind):
    def main(x):
        with pp.device("other"):
            return callee(np.sqrt(x)) + 1

    devices = {"host": "cpu", "other": kind}
    callee = pp.trace(np.square, VECTOR)
    f = pp.trace(main, VECTOR, device=devices)
    np.testing.assert_allclose(f(X), X + 1, rtol=1e-6)
    assert [device.name for device in f.program.context.devices] == ["host", "other"]
    with pytest.raises(ValueError, match=r"test_modules.py:\d+: there is no device 'other'"):
        pp.trace(main, VECTOR)(X)
    if kind != "cpu":
        callee = pp.trace(np.square, VECTOR, device="cpu")
        with pytest.raises(plait.UnsupportedError, match=f'"other" has no code for {kind}'):
            pp.trace(main, VECTOR, device=devices)(X)


def random_calls(seed, mix, count, x):
    """Calls, updates in place, state and branches, each on any device or none."""
    chance, values = random.Random(seed), [x, x[::-1]]
    steps = [
        mix,
        mix,
        lambda a, b: count(a),
        lambda a, b: mix(pp.at(a)[1:].add(b[:-1]), b),
        lambda a, b: mix(a * 3 - b, pp.at(b)[0].set(7)),
        lambda a, b: pp.cond(a[0] % 2, mix, lambda c, d: count(d), a, b),
        lambda a, b: pp.fori_loop(0, 2, lambda _, c: mix(b, c), a),
    ]
    for _ in range(30):
        device = chance.randrange(-1, 5)
        with pp.device(device) if device >= 0 else contextlib.nullcontext():
            values.append(chance.choice(steps)(*chance.choices(values[-6:], k=2)))
    return values[-8:]


def test_random_pinned_calls_give_what_numpy_gives():
    def mix(a, b):
        return (a * 5 + np.roll(b, 1)) % 1009

    def counter(calls):
        def count(a):
            calls.value += 1
            return a + calls.value

        return count

    x, spec = np.arange(3000), Spec("n", int)
    callees = pp.trace(mix, spec, spec), pp.trace(counter(pp.State(np.int64(0))), spec)
    devices = ["cpu,shuffle=1", "cpu,memory=private,shuffle=2", "cpu,queues=2,shuffle=3"]
    first, count = map(int, os.environ.get("PLAIT_SEEDS", "0:4").split(":"))
    for seed in range(first, first + count):
        f = pp.trace(functools.partial(random_calls, seed, *callees), spec, device=devices)
        count_in_numpy = counter(types.SimpleNamespace(value=0))
        for _ in range(2):
            np.testing.assert_array_equal(f(x), random_calls(seed, mix, count_in_numpy, x))


def test_the_systolic_array_generates_its_cell_once(monkeypatch, tmp_path):
    compiled = []

    def spy(path, **options):
        compiled.append(folder := tmp_path / str(len(compiled)))
        return plait.compile(path, **options, dump=folder)

    monkeypatch.setattr("plait._program.modules.compile", spy)
    with ThreadPoolExecutor() as threads:
        cell = threads.submit(systolic_array.make_cell).result()
        lists = [["cpu"], ["cpu", "cpu,memory=private", "cpu"]]
        arrays = list(threads.map(systolic_array.make_array, [cell] * 2, lists))
        del cell
        x, weights = np.random.default_rng(0).integers(-9, 10, (2, 32, 32)).astype(np.float32)
        for product in threads.map(lambda array: array(x, weights), arrays):
            np.testing.assert_array_equal(product, x @ weights)
    assert all(peak > 0 for peak in arrays[1].program.context.peak_bytes)
    assert [array.program.text().count('call "cell"') for array in arrays] == [1024, 1024]
    cell_kernels, *others = (len(list(folder.glob("*.schedule"))) for folder in compiled)
    assert (cell_kernels, len(others)) == (1, 2)
    assert max(others) < 32  # Those that cut out the operands do not grow with the calls.


def test_the_sample_runs(run_python, device_flags):
    device_flags("vulkan")
    code = f"import runpy; runpy.run_path({systolic_array.__file__!r}, run_name='__main__')"
    assert (
        run_python(code, "cpu", "vulkan") == "1024 cells on cpu, vulkan gave the matrix product\n"
    )


def resources():
    """Descriptors, threads, and the mappings of modules and of their code."""
    maps = Path("/proc/self/maps").read_text().splitlines()
    counts = [len(list(Path("/proc/self", name).iterdir())) for name in ("fd", "task")]
    return *counts, sum(".plait" in line or "memfd:" in line for line in maps)


def test_objects_may_be_dropped_in_any_order_and_leave_nothing():
    def make():
        inner = pp.trace(lambda x: x * np.float32([0, 10, 20]), Spec(3))
        outer = pp.trace(lambda x: inner(inner(x)), Spec(3), device="cpu,threads=0")
        return [inner, outer, outer.program.context, outer.program.compile()[0]]

    make()[1](X)
    gc.collect()
    gc.disable()  # Nothing may depend on the collector of cycles.
    try:
        before = resources()
        for order in itertools.permutations(range(4)):
            objects = make()
            assert resources()[-1] > before[-1]
            references = [weakref.ref(each) for each in (*objects, objects[0].program)]
            for dropped in order:
                objects[dropped] = None
                for caller in filter(None, objects[1:3]):
                    assert caller(X).tolist() == [0, 200, 1200]
                caller = None
            assert [reference() for reference in references] == [None] * 5
            assert all(map(operator.le, resources(), before))
    finally:
        gc.enable()
