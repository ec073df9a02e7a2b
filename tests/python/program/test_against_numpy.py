"""Traced expressions give NumPy's values, shapes, types and failures. A group is one module.

PLAIT_SEEDS=FIRST:COUNT chooses the random expressions.
"""

import os
import random
import re
import warnings

import numpy as np
import plait
import pytest
from plait import program as pp
from plait._program.trees import flatten

from tests.python.program import expressions

FAILURES = (ValueError, IndexError)
TOLERANCES = {np.float16: 4e-3, np.float32: 2e-5, np.float64: 1e-12}


def names_in(text):
    return [name for name in expressions.SPECS if re.search(rf"(?<![\w.\"]){name}\b", text)]


def function_of(text):
    code = f"lambda {', '.join(names_in(text))}: {text}"
    return eval(code, {"np": np, "pp": pp, **expressions.CONSTANTS})


def expected_of(text, arrays):
    """NumPy's result, or the exception that it raises."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return function_of(text)(*(arrays[name] for name in names_in(text)))
        except FAILURES as error:
            return error


def check(function, text, arrays):
    inputs = [arrays[name] for name in names_in(text)]
    expected = expected_of(text, arrays)
    if isinstance(expected, Exception):
        with pytest.raises(plait.FailedCheckError, match=r"<string>:1: "):
            function(*inputs)
        return
    got, tree = flatten(function(*inputs))
    for actual, wanted in zip(got, map(np.asarray, tree.leaves_of(expected)), strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(actual, wanted)
            continue
        narrowest = min(x.dtype for x in [wanted, *inputs] if x.dtype.kind == "f")
        tolerance = TOLERANCES[narrowest.type]
        np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance)


def compare(texts, sizes, dynamic, **options):
    """Compiles them all as one module, for the first size or for any."""
    examples, functions, faults = expressions.arrays(sizes[0]), {}, []
    if dynamic:
        examples = {name: pp.Spec(*spec) for name, spec in expressions.SPECS.items()}
    for number, text in enumerate(texts):
        try:
            inputs = [examples[name] for name in names_in(text)]
            functions[text] = pp.trace(function_of(text), *inputs, name=f"f{number}")
        except Exception as error:
            if dynamic or not isinstance(expected_of(text, examples), type(error)):
                faults.append(f"{text}: {error!r}")
    program = pp.Program(*functions.values(), **options)
    program.compile()
    for size in sizes:
        arrays = expressions.arrays(size)
        for text, function in functions.items():
            try:
                check(program[function.name], text, arrays)
            except (Exception, pytest.fail.Exception) as error:
                faults.append(f"{text} at n = {size}: {error!r:.700}")
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.mark.parametrize("group", expressions.GROUPS)
def test_dynamic_shapes(group):
    compare(expressions.GROUPS[group], [5, 2, 1, 0], dynamic=True)


@pytest.mark.slow
@pytest.mark.parametrize("size", [0, 1, 6, 37])
@pytest.mark.parametrize("group", expressions.GROUPS)
def test_static_shapes(group, size):
    compare(expressions.GROUPS[group], [size], dynamic=False)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["vulkan", "cuda"])
@pytest.mark.parametrize("group", expressions.GROUPS)
def test_gpus(group, kind, device_flags):
    device_flags(kind)
    compare(expressions.GROUPS[group], [5, 0], dynamic=True, device=kind)


def test_the_expressions_use_every_supported_function():
    text = " ".join(each for group in expressions.GROUPS.values() for each in group)
    assert {name for name in pp.supported() if f"p.{name}(" not in text} == set()


# All of these are exact on small integers, so no rounding can flip a comparison.
_FORMS = """
    {0} + {1}; {0} - {1}; {0} * {1}; {0} // {1}; {0} % {1}; {0} & {1}; {0} > {1}; {0} == {1}; -{0}
    np.maximum({0}, {1}); np.where({0} > 0, {1}, {n}); abs({0}); {0} * {n}; {0} + {n}.5; {0} >> 1
    {0}.astype(np.int16); {0}.astype(np.float32); {0}.clip({m}, 4); {0} @ {1}; {0}.T; {0}[None]
    {0}.sum({a}); {0}.max({a}, keepdims=True); {0}.argmin({a}); {0}.cumsum({a}); {0}.any({a})
    {0}[{m}:]; {0}[:{m}]; {0}[..., {m}::-2]; {0}[{m}]; {0}[..., [{m}, 0]]; {0}[{0} > {m}]
    {0}.reshape(-1, 2); {0}.ravel(); np.roll({0}, {m}, {a}); np.flip({0}, {a}); np.sort({0}, {a})
    np.concatenate([{0}, {1}], {a}); np.stack([{0}, {0} + 1], {a}); np.pad({0}, ({n}, 1))
    np.pad({0}, 1, "edge"); np.tile({0}, 2); {0}.repeat(2, {a}); np.triu({0}, {m}); np.diff({0})
    pp.at({0})[{m}].set({n}); pp.at({0})[..., ::2].add({0}[..., ::-2]); np.moveaxis({0}, {a}, 0)
"""


def random_expression(seed):
    """Grows one step at a time, keeping only the steps that NumPy accepts and does exactly."""
    chance, arrays = random.Random(seed), expressions.arrays(5)
    forms, pool = expressions.listed(_FORMS), ["i", "u", "b", "k", "j", "np.rint(t)", "np.floor(v)"]
    last = chance.choice(pool)
    while len(pool) < 13:
        numbers = {
            "n": chance.randrange(4),
            "m": chance.randrange(-3, 4),
            "a": chance.randrange(-2, 2),
        }
        text = f"({chance.choice(forms).format(last, chance.choice(pool), **numbers)})"
        try:
            value = expected_of(text, arrays)
        except (TypeError, OverflowError):
            continue
        is_small = isinstance(value, np.ndarray | np.generic) and value.size < 1000
        if is_small and value.dtype != np.float16 and np.all(abs(value * 1.0) < 1e4):
            pool.append(last := text)
    return last


@pytest.mark.parametrize("dynamic", [False, True])
def test_random_expressions(dynamic):
    first, count = map(int, os.environ.get("PLAIT_SEEDS", "0:30").split(":"))
    texts = [random_expression(2 * seed + dynamic) for seed in range(first, first + count)]
    compare(texts, [5], dynamic)
