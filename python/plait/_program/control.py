"""Branches, loops and state. Outside a trace, the first two simply run."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from . import dimensions
from .array import (
    Array,
    as_integer,
    converted,
    of_value,
    operand,
    read,
    result_type,
    stored,
    with_shape,
)
from .dimensions import MAX_INTEGER, Dim, Extent, Shape, same
from .errors import located, refusal
from .scalars import BOOL, I64, DType, Expr, cast, equal, less, lift
from .scope import Data, Named, Scope, Subroutine, current, is_tracing, require
from .trees import Tree, flatten

Carried = TypeVar("Carried")


def _decide(predicate: Any) -> Extent:
    """1 or 0. The host waits for it, unless it is a constant."""
    x = operand(predicate)
    if not same(x.size, 1):
        raise located(ValueError, f"a condition must have one element, but is {x!r}")
    return read(converted(x.reshape(()), BOOL), 0, 1)


def _leaves_like(tree: Tree, value: Any, what: str) -> list[Array]:
    if (leaves := tree.leaves_of(value)) is None:
        raise located(TypeError, f"{what}: {tree} and {flatten(value)[1]}")
    return list(map(operand, leaves))


def _finish(
    scopes: Sequence[Scope], returned: Sequence[str], role: str
) -> tuple[list[Named], list[Any]]:
    """Functions for scopes that are called alike, and what they capture: extents, then tensors."""
    values = dict.fromkeys(value for scope in scopes for value in scope.captured_values)
    for value in values:
        scopes[0].type_of(value)  # Which captures the symbols of its shape.
    symbols = dict.fromkeys(symbol for scope in scopes for symbol in scope.captured_symbols)
    functions = [
        Named(Subroutine(role, scope.body(text, values, symbols)))
        for scope, text in zip(scopes, returned, strict=True)
    ]
    return functions, [*map(dimensions.of_symbol, symbols), *values]


def _either_shape(a: Shape, b: Shape) -> Shape:
    scope = current()
    return tuple(
        m if same(m, n) and scope.sees(m) else scope.new_dimension()
        for m, n in zip(a, b, strict=True)
    )


def cond(
    predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """if_true(*operands) if the predicate holds, and else if_false(*operands). Only that one runs.

    Their results must agree in structure, types and ranks. They may close over traced values.
    """
    chosen = _decide(predicate) if is_tracing() else bool(predicate)
    if not isinstance(chosen, Dim):
        return (if_true if chosen else if_false)(*operands)
    outer = current()
    scopes = [Scope("a branch", outer), Scope("a branch", outer)]
    with scopes[0].entered():
        leaves, tree = flatten(if_true(*operands))
        firsts = list(map(operand, leaves))
    with scopes[1].entered():
        seconds = _leaves_like(tree, if_false(*operands), "the branches differ in structure")
    pairs = list(zip(firsts, seconds, strict=True))
    for a, b in pairs:
        if a.ndim != b.ndim or any(x.dtype != result_type(a, b) and not x._weak for x in (a, b)):
            raise located(TypeError, f"the branches differ: one gives {a!r}, and one {b!r}")
    dtypes = [result_type(a, b) for a, b in pairs]
    returned = []
    for scope, arrays in zip(scopes, (firsts, seconds), strict=True):
        with scope.entered():
            returned.append(scope.spell_all(map(stored, map(converted, arrays, dtypes))))

    (first, second), captured = _finish(scopes, returned, "branch")
    results = [
        outer.new_value(result_type(a, b), _either_shape(a.shape, b.shape)) for a, b in pairs
    ]
    call = f"({outer.spell_all(captured)}) if {outer.spell(chosen)} != 0 else "
    outer.emit("call ", first, call, second, results=results)
    return tree.build(
        of_value(value, a._weak and b._weak) for value, (a, b) in zip(results, pairs, strict=True)
    )


def _carried_type(old: Array, new: Array) -> tuple[DType, bool]:
    """A Python number takes the type that a trip gives it."""
    dtype = result_type(old, new)
    if old.ndim != new.ndim or any(x.dtype != dtype and not x._weak for x in (old, new)):
        raise located(TypeError, f"the loop's body takes {old!r}, but gives {new!r}")
    return dtype, old._weak and new._weak


def _loop(
    initial: Any,
    starts: Expr,
    trip: Callable[[Scope, Any], Any],
    ending: Callable[[Any], Sequence[Any]],
    counters: Sequence[Extent] = (),
) -> Any:
    """`trip` gives the next values. `ending` of those gives whether to go on, and the counters."""
    outer = current()
    leaves, tree = flatten(initial)
    carried = list(map(operand, leaves))
    while True:
        with Scope("a loop's body", outer).entered() as scope:
            given = [of_value(scope.new_input(x.dtype, x.shape), x._weak) for x in carried]
            made = _leaves_like(tree, trip(scope, tree.build(given)), "the loop changes structure")
            types = list(map(_carried_type, given, made))
            if types == [(x.dtype, x._weak) for x in carried]:
                made = list(map(_fit, given, made))
                returned = scope.spell_all([*ending(tree.build(made)), *map(stored, made)])
                break
        carried = [_retyped(x, *kind) for x, kind in zip(carried, types, strict=True)]

    (function,), captured = _finish([scope], [returned], "loop")
    arguments = outer.spell_all([*counters, *map(stored, carried), *captured])
    call = f"({arguments}) while {outer.spell(starts)}"
    if counters:
        last = [outer.new_dimension(-MAX_INTEGER, MAX_INTEGER) for _ in counters]
        call += f" defines {outer.spell_all(last)}"
    results = [outer.new_value(x.dtype, x.shape) for x in carried]
    outer.emit("call ", function, call, results=results)
    return tree.build(of_value(value, x._weak) for value, x in zip(results, carried, strict=True))


def _retyped(x: Array, dtype: DType, weak: bool) -> Array:
    return converted(x, dtype)._weakened() if weak else converted(x, dtype)


def _fit(old: Array, new: Array) -> Array:
    for m, n in zip(old.shape, new.shape, strict=True):
        message = "the loop's body takes the shape {}, but gives {}"
        require(equal(m, n), ValueError, message, old.shape, new.shape)
    return _retyped(with_shape(new, old.shape), old.dtype, old._weak)


def while_loop(
    condition: Callable[[Carried], Any], body: Callable[[Carried], Carried], initial: Carried
) -> Carried:
    """Replaces the value by body(value) while condition(value) holds. Its shapes and types stay."""
    if not is_tracing():
        while condition(initial):
            initial = body(initial)
        return initial
    starts = lift(_decide(condition(initial))).differs(0)
    result: Carried = _loop(
        initial, starts, lambda _, value: body(value), lambda value: [_decide(condition(value))]
    )
    return result


def fori_loop(
    start: Any, stop: Any, body: Callable[[Any, Carried], Carried], initial: Carried
) -> Carried:
    """Replaces the value by body(i, value) for each i in range(start, stop), which may be dynamic.

    `i` is a Dim, which the host counts without waiting for a device.
    """
    if not is_tracing():
        for step in range(start, stop):
            initial = body(step, initial)
        return initial
    first, end = as_integer(start), as_integer(stop)
    if (starts := less(first, end)) is False:
        return initial
    i: Extent = first

    def trip(scope: Scope, value: Carried) -> Carried:
        nonlocal i
        i = scope.new_argument(dimensions.bounds(first)[0], dimensions.bounds(end)[1])
        return body(i, value)

    def ending(_: Carried) -> list[Any]:
        return [cast(lift(i + 1) < end, I64), i + 1]

    result: Carried = _loop(initial, lift(starts, BOOL), trip, ending, [first])
    return result


class State:
    """An array that a program keeps from call to call. Traced code reads and assigns `value`.

    Each context has its own, which starts as `initial` and is context.state[name]. Its shape and
    type never change.
    """

    name: str

    def __init__(self, initial: Any, *, name: str = "state") -> None:
        self.name = name
        self._initial = Data.of(np.asarray(initial))

    def _scope(self) -> Scope:
        if not is_tracing():
            raise refusal(f"{self.name} lives in a context, so only traced functions can use it")
        return current()

    @property
    def value(self) -> Array:
        scope = self._scope()
        value = scope.new_value(self._initial.array.dtype, self._initial.array.shape)
        scope.emit(f"{value.name} = load ", Named(self), f" {scope.type_of(value)}")
        return of_value(value)

    @value.setter
    def value(self, new: Any) -> None:
        scope, x, old = self._scope(), operand(new), self._initial.array
        if x.ndim != old.ndim or result_type(x, operand(old.dtype.type())) != old.dtype:
            raise located(TypeError, f"{self.name} is {old.dtype}{list(old.shape)}, not {x!r}")
        message = "{} has the shape {}, not {}"
        for m, n in zip(old.shape, x.shape, strict=True):
            require(equal(m, n), ValueError, message, self.name, old.shape, x.shape)
        tensor = scope.spell(stored(converted(with_shape(x, old.shape), old.dtype)))
        scope.emit_bare("store ", Named(self), f" = {tensor}")
