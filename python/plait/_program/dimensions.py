"""Extents that are known only at run time, as polynomials in a canonical form.

An extent is an int where it is known, and a Dim otherwise. `==` on a Dim is the user's, and may be
traced; `same` asks whether two are equal whatever the symbols are.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from .errors import located, refusal
from .protocol import Traced, operate

MAX_EXTENT = 2**31 - 1
# For counters and integers that are read. It leaves room for sums.
MAX_INTEGER = 2**62
# A dimension is spelled out in full, and can double at each step. Code recurses over its depth.
_MOST_PARTS = 10_000
_MOST_DEPTH = 64


@dataclass(frozen=True)
class Symbol:
    name: str
    min: int = 0
    max: int = MAX_EXTENT
    typical: int | None = None
    # The trace that defines it, unless an input does.
    owner: object = None

    def spell(self, name_of: Callable[[Symbol], str]) -> str:
        return name_of(self)


@dataclass(frozen=True)
class _Operation:
    """What a polynomial cannot hold: //, %, min, max or broadcast."""

    name: str
    terms: tuple[_Terms, _Terms]
    min: int = field(compare=False)
    max: int = field(compare=False)

    @functools.cached_property
    def measure(self) -> tuple[int, int]:
        parts, depth = _measure(self.terms[0] + self.terms[1])
        return parts, depth + 1

    def spell(self, name_of: Callable[[Symbol], str]) -> str:
        a, b = (_spell(terms, name_of) for terms in self.terms)
        if self.name.isalpha():
            return f"{self.name}({a}, {b})"
        a, b = (text if text.isalnum() else f"({text})" for text in (a, b))
        return f"({a} {self.name} {b})"


_Factors: TypeAlias = "tuple[Symbol | _Operation, ...]"
_Terms: TypeAlias = "tuple[tuple[_Factors, int], ...]"
Extent: TypeAlias = "int | Dim"
Shape: TypeAlias = "tuple[Extent, ...]"


def _spell(terms: _Terms, name_of: Callable[[Symbol], str]) -> str:
    def product(factors: _Factors, count: int) -> str:
        words = [factor.spell(name_of) for factor in factors]
        return "*".join(words if count == 1 and words else [str(count), *words])

    return " + ".join(itertools.starmap(product, terms)).replace(" + -", " - ") or "0"


def _measure(terms: _Terms) -> tuple[int, int]:
    """How many symbols and numbers it is spelled with, and how deep its operations nest."""
    parts, depth = len(terms), 0
    for factors, _ in terms:
        for factor in factors:
            inner = (1, 0) if isinstance(factor, Symbol) else factor.measure
            parts, depth = parts + inner[0], max(depth, inner[1])
    return parts, depth


def _check_measure(parts: int, depth: int = 0) -> None:
    if parts > _MOST_PARTS or depth > _MOST_DEPTH:
        raise refusal(f"a dimension has at most {_MOST_PARTS} parts, nested {_MOST_DEPTH} deep")


def _order(factor: Symbol | _Operation) -> str:
    return factor.spell(lambda symbol: symbol.name)


def _terms(extent: Extent) -> _Terms:
    if isinstance(extent, Dim):
        return extent._terms
    return (((), int(extent)),) if extent else ()


def _gather(terms: Iterator[tuple[_Factors, int]] | _Terms) -> Extent:
    counts: Counter[_Factors] = Counter()
    for factors, count in terms:
        counts[tuple(sorted(factors, key=_order))] += count
    kept = [term for term in counts.items() if term[1]]
    if all(not factors for factors, _ in kept):
        return counts[()]
    _check_measure(*_measure(tuple(kept)))
    dim = object.__new__(Dim)
    dim._terms = tuple(sorted(kept, key=lambda term: (-len(term[0]), [*map(_order, term[0])])))
    return dim


def of_symbol(symbol: Symbol) -> Extent:
    return symbol.min if symbol.min == symbol.max else _gather((((symbol,), 1),))


def symbol_of(extent: Extent) -> Symbol | None:
    """If the extent is just that."""
    match _terms(extent):
        case (((Symbol() as symbol,), 1),):
            return symbol
    return None


def symbols_in(extent: Extent) -> list[Symbol]:
    found: list[Symbol] = []

    def note(symbol: Symbol) -> str:
        found.append(symbol)
        return ""

    spell(extent, note)
    return found


def spell(extent: Extent, name_of: Callable[[Symbol], str]) -> str:
    return _spell(extent._terms, name_of) if isinstance(extent, Dim) else str(extent)


def is_extent(value: object) -> TypeGuard[Extent]:
    return isinstance(value, int | np.integer | Dim)


def same(a: Extent, b: Extent) -> bool:
    return _terms(a) == _terms(b)


def same_shape(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def bounds(extent: Extent) -> tuple[int, int]:
    least = most = 0
    for factors, count in _terms(extent):
        corners = [count]
        for factor in factors:
            corners = [
                c * end for c in (min(corners), max(corners)) for end in (factor.min, factor.max)
            ]
        least, most = least + min(corners), most + max(corners)
    return least, most


def size_of(shape: Shape) -> Extent:
    size: Extent = math.prod(shape)
    return size


def _operation(name: str, a: Extent, b: Extent, least: int, most: int) -> Extent:
    if name.isalpha() and (isinstance(a, Dim), str(a)) < (isinstance(b, Dim), str(b)):
        a, b = b, a
    factor = _Operation(name, (_terms(a), _terms(b)), least, most)
    return least if least == most else _gather((((factor,), 1),))


def minimum(a: Extent, b: Extent) -> Extent:
    least, most = bounds(b - a)
    if least >= 0 or most <= 0:
        return a if least >= 0 else b
    return _operation("min", a, b, *map(min, bounds(a), bounds(b)))


def maximum(a: Extent, b: Extent) -> Extent:
    least, most = bounds(b - a)
    if least >= 0 or most <= 0:
        return b if least >= 0 else a
    match _terms(a), b:
        # A slice of a slice has the extent of the one slice that does the same.
        case (((_Operation("max", (inner, ())),), 1), ((), shift)), int() if shift <= b:
            return maximum(_gather(inner) + shift, b)
    return _operation("max", a, b, *map(max, bounds(a), bounds(b)))


def broadcast(a: Extent, b: Extent) -> Extent:
    """The one that is not 1, if they are fit to broadcast."""
    if same(a, b) or same(b, 1):
        return a
    if same(a, 1) or isinstance(b, int):
        return b
    if isinstance(a, int):
        return a
    ends = bounds(a) + bounds(b)
    return _operation("broadcast", a, b, min(ends), max(ends))


def _take_multiples(a: Extent, b: Extent) -> tuple[Extent, Extent]:
    """a = multiple * b + rest"""
    if same(a, b):
        return 1, 0
    if len(_terms(b)) != 1:
        return 0, a
    ((unit, step),) = _terms(b)
    multiple = _gather(
        (tuple((Counter(factors) - Counter(unit)).elements()), count // step)
        for factors, count in _terms(a)
        if Counter(unit) <= Counter(factors) and (count % step == 0 or not factors)
    )
    return multiple, a - multiple * b


def floor_divide(a: Extent, b: Extent) -> Extent:
    """The divisor is not negative."""
    multiple, rest = _take_multiples(a, b)
    quotients = [end // max(by, 1) for end in bounds(rest) for by in bounds(b)]
    return multiple + _operation("//", rest, b, min(quotients), max(quotients))


def remainder(a: Extent, b: Extent) -> Extent:
    _, rest = _take_multiples(a, b)
    if bounds(rest)[0] >= 0 and (same(rest, 0) or bounds(b - rest)[0] > 0):
        return rest
    return _operation("%", rest, b, 0, max(bounds(b)[1] - 1, 0))


_OPERATIONS = {
    "//": floor_divide, "%": remainder, "min": minimum, "max": maximum, "broadcast": broadcast
}  # fmt: skip


def substitute(extent: Extent, values: Mapping[Symbol, Extent]) -> Extent:
    def value_of(factor: Symbol | _Operation) -> Extent:
        if isinstance(factor, Symbol):
            return values[factor]
        return _OPERATIONS[factor.name](*(substitute(_gather(x), values) for x in factor.terms))

    total: Extent = 0
    for factors, count in _terms(extent):
        total = total + count * size_of(tuple(map(value_of, factors)))
    return total


def decide_less(a: Extent, b: Extent) -> bool | None:
    least, most = bounds(b - a)
    return True if least > 0 else False if most <= 0 else None


def decide_equal(a: Extent, b: Extent) -> bool | None:
    if same(a, b):
        return True
    return False if decide_less(a, b) or decide_less(b, a) else None


def _add(a: Extent, b: Extent) -> Extent:
    return _gather(_terms(a) + _terms(b))


def _multiply(a: Extent, b: Extent) -> Extent:
    _check_measure(len(_terms(a)) * len(_terms(b)))
    return _gather((x + y, m * n) for x, m in _terms(a) for y, n in _terms(b))


def _power(a: Extent, b: Extent) -> Extent | None:
    return size_of((a,) * b) if isinstance(b, int) and 0 <= b <= 8 else None


def _unless(answer: bool | None) -> bool | None:
    return None if answer is None else not answer


_Rule: TypeAlias = Callable[[Extent, Extent], "Extent | None"]


def _operator(ufunc: np.ufunc, rule: _Rule, reflected: bool = False) -> Callable[[Any, Any], Any]:
    """What `rule` makes of two extents, and where that is None, a traced value."""

    def apply(self: Dim, other: Any) -> Any:
        other = int(other) if isinstance(other, np.integer) else other
        a, b = (other, self) if reflected else (self, other)
        if is_extent(other) and (result := rule(a, b)) is not None:
            return result
        if isinstance(other, int | float | np.generic | np.ndarray | Traced):
            return operate(ufunc, a, b)
        return NotImplemented

    return apply


def _operators(ufunc: np.ufunc, rule: _Rule) -> tuple[Callable[[Any, Any], Any], ...]:
    return _operator(ufunc, rule), _operator(ufunc, rule, reflected=True)


def _by_positive(rule: _Rule) -> _Rule:
    return lambda a, b: rule(a, b) if bounds(b)[0] >= 0 and not same(b, 0) else None


class Dim(Traced):
    """A dynamic dimension, which each call supplies through its inputs: Dim("batch", max=64).

    It is checked to be in min..max. `typical` is what the code is tuned for. In a traced function,
    a Dim acts as a Python int would, but that Python cannot branch on it.
    """

    _weak = True
    _terms: _Terms

    def __init__(
        self, name: str, *, min: int = 0, max: int = MAX_EXTENT, typical: int | None = None
    ) -> None:
        if not name or name.startswith("_"):
            raise located(ValueError, f"a dimension's name must not be {name!r}")
        if not 0 <= min < max <= MAX_EXTENT or not (typical is None or min <= typical <= max):
            raise located(
                ValueError,
                f"dimension {name!r} needs 0 <= min <= typical <= max < 2**31, min < max",
            )
        self._terms = (((Symbol(name, min, max, typical),), 1),)

    def __repr__(self) -> str:
        return spell(self, lambda symbol: symbol.name)

    def __hash__(self) -> int:
        return hash(self._terms)

    def __neg__(self) -> Any:
        return _multiply(self, -1)

    def __bool__(self) -> bool:
        return decide_equal(self, 0) is False or super().__bool__()

    __add__, __radd__ = _operators(np.add, _add)
    __sub__, __rsub__ = _operators(np.subtract, lambda a, b: _add(a, _multiply(b, -1)))
    __mul__, __rmul__ = _operators(np.multiply, _multiply)
    __floordiv__, __rfloordiv__ = _operators(np.floor_divide, _by_positive(floor_divide))
    __mod__, __rmod__ = _operators(np.remainder, _by_positive(remainder))
    __pow__ = _operator(np.power, _power)
    __eq__ = _operator(np.equal, decide_equal)
    __ne__ = _operator(np.not_equal, lambda a, b: _unless(decide_equal(a, b)))
    __lt__ = _operator(np.less, decide_less)
    __gt__ = _operator(np.greater, lambda a, b: decide_less(b, a))
    __le__ = _operator(np.less_equal, lambda a, b: _unless(decide_less(b, a)))
    __ge__ = _operator(np.greater_equal, lambda a, b: _unless(decide_less(a, b)))
