"""x[index] and x.at[index], with NumPy's basic, integer-array and boolean indices."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from . import dimensions, formulas
from .array import (
    Array,
    as_integer,
    axis_of,
    broadcast_shapes,
    compute,
    converted,
    elements_of,
    has_traced,
    is_empty,
    load,
    load_broadcast,
    operand,
    read,
    replaced,
    result_type,
    so_far,
    sort_positions,
    update,
)
from .dimensions import Extent, Shape, bounds, maximum, minimum
from .errors import located
from .protocol import implements
from .scalars import BOOL, I64, Condition, Expr, Index, cast, checked, equal, lift, select, within
from .scope import is_tracing, require
from .views import broadcast_to, expand_dims, unflatten

_I32 = np.dtype(np.int32)


def _from_end(position: Extent, extent: Extent) -> Extent:
    """A negative position counts from the end."""
    is_negative = minimum(maximum(-position, 0), 1)
    counted: Extent = position + is_negative * extent
    return counted


def _run_of(part: slice, extent: Extent) -> tuple[Extent, int, Extent]:
    """The start, step and length of a slice. The start is in bounds unless the length is 0."""
    step = 1 if part.step is None else operator.index(part.step)
    if step == 0:
        raise located(ValueError, "a slice's step cannot be zero")
    start, stop = (
        x if x is None else _from_end(as_integer(x), extent) for x in (part.start, part.stop)
    )
    if step > 0:
        first = 0 if start is None else maximum(start, 0)
        span = (extent if stop is None else minimum(stop, extent)) - first
    else:
        first = extent - 1 if start is None else minimum(start, extent - 1)
        span = first - (-1 if stop is None else maximum(stop, -1))
    return first, step, maximum((span + abs(step) - 1) // abs(step), 0)


@implements(np.flatnonzero)
def _flatnonzero(a: Any) -> Array:
    mask = converted(operand(a).ravel(), BOOL)
    count = read(mask.sum(), 0, min(bounds(mask.size)[1], dimensions.MAX_EXTENT))
    return sort_positions((count,), mask.size, lambda i: cast(~load(mask, i), _I32))


@implements(np.nonzero)
def _nonzero(a: Any) -> tuple[Array, ...]:
    x = operand(a)
    require(x.ndim > 0, ValueError, "a scalar has no positions")
    if (known := elements_of(x)) is not None and isinstance(x.size, int):
        return tuple(map(operand, np.nonzero(np.broadcast_to(known, x.shape))))
    flat = _flatnonzero(x)

    def along(axis: int) -> Array:
        return compute(flat.shape, lambda i: lift(unflatten(load(flat, i), x.shape)[axis]))

    return tuple(map(along, range(x.ndim)))


def _as_entry(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if dimensions.is_extent(item) and not isinstance(item, bool):
        return as_integer(item)
    x = operand(item)
    if isinstance(item, list | tuple) and not item:
        return converted(x, I64)
    if x.dtype.kind == "f":
        raise located(IndexError, f"indices must be integers or bools, not {x.dtype}")
    return x


def _rank_of(entry: Any) -> int:
    """How many axes it takes."""
    if entry is None or entry is ...:
        return 0
    return entry.ndim if isinstance(entry, Array) and entry.dtype == BOOL else 1


class _Selection:
    """The elements that an index picks: their shape, and where each comes from."""

    def __init__(self, shape: Shape, index: Any) -> None:
        self._source = shape
        entries = list(map(_as_entry, index if isinstance(index, tuple) else (index,)))
        spare = len(shape) - sum(map(_rank_of, entries))
        require(spare >= 0, IndexError, "too many indices for {}", shape)
        ellipses = sum(entry is ... for entry in entries)
        require(ellipses <= 1, IndexError, "an index can have only one ellipsis")

        # For each axis of the source: a position, an array of them, or an axis of `_plain`.
        self._picks: list[Any] = []
        self._plain: list[Extent] = []
        self._counts: list[Shape] = []  # A lone bool picks everything once, or nothing.
        places = []  # Of the entries that pick by integers: their own, and that in `_plain`.
        for place, entry in enumerate(entries if ellipses else [*entries, ...]):
            if entry is None:
                self._plain.append(1)
            elif entry is ... or isinstance(entry, slice):
                for part in [slice(None)] * spare if entry is ... else [entry]:
                    self._add_slice(part)
            else:
                places.append((place, len(self._plain)))
                self._add_positions(entry)

        arrays = (x.shape for x in self._picks if isinstance(x, Array))
        self.gathered = broadcast_shapes(*arrays, *self._counts)
        are_adjacent = places and places[-1][0] - places[0][0] == len(places) - 1
        self._first = places[0][1] if are_adjacent else 0
        self.plain = tuple(self._plain)
        self.shape = self.merge(self.plain, self.gathered)

    def _add_slice(self, part: slice) -> None:
        start, step, length = _run_of(part, self._source[len(self._picks)])
        self._picks.append((len(self._plain), start, step))
        self._plain.append(length)

    def _add_positions(self, entry: Any) -> None:
        axis = len(self._picks)
        if not isinstance(entry, Array):
            self._check(entry)
            self._picks.append(_from_end(entry, self._source[axis]))
        elif entry.dtype == BOOL and entry.ndim == 0:
            self._counts.append((read(entry, 0, 1),))
        elif entry.dtype == BOOL:
            for have, want in zip(entry.shape, self._source[axis:], strict=False):
                message = "the mask {} does not fit {} from axis {}"
                require(equal(have, want), IndexError, message, entry.shape, self._source, axis)
            self._picks += _nonzero(entry)
        else:
            if (known := elements_of(entry)) is not None and not is_empty(entry.shape):
                self._check(int(np.min(known)))
                self._check(int(np.max(known)))
            self._picks.append(entry)

    def _check(self, position: Extent) -> None:
        extent = self._source[axis := len(self._picks)]
        message = "index {} is out of range for axis {} of {}"
        inside = within(position + extent, 2 * extent)
        require(inside, IndexError, message, position, axis, self._source)

    def merge(self, plain: tuple[Any, ...], gathered: tuple[Any, ...]) -> tuple[Any, ...]:
        return plain[: self._first] + gathered + plain[self._first :]

    def part(self, index: Index) -> tuple[Index, Index]:
        end = self._first + len(self.gathered)
        return index[: self._first] + index[end:], index[self._first : end]

    def locate(self, plain: Index, gathered: Index) -> tuple[Condition, Index]:
        """Whether the element is in the source, and where."""
        inside: Condition = True
        index = []
        for pick, extent in zip(self._picks, self._source, strict=True):
            position = pick
            if isinstance(pick, tuple):
                position = plain[pick[0]] * pick[2] + pick[1]
            elif isinstance(pick, Array):
                position = cast(load_broadcast(pick, self.gathered, gathered), I64)
                if pick.dtype.kind == "i":
                    position = select(position < 0, position + extent, position)
                if elements_of(pick) is None:
                    inside = inside & within(position, extent)
            index.append(position)
        return inside, tuple(index)


def _out_of_range(x: Array) -> str:
    return f"an index is out of range for {x.shape}"


def get(x: Array, index: Any) -> Array:
    selection = _Selection(x.shape, index)

    def element(i: Index) -> Expr:
        inside, source = selection.locate(*selection.part(i))
        return checked(inside, load(x, source), _out_of_range(x))

    return compute(selection.shape, element)


def _put(x: Array, index: Any, value: Any, ufunc: np.ufunc | None) -> Array:
    new = operand(value)
    dtype = x.dtype if ufunc is None else result_type(x, new)
    new = converted(new, dtype)
    if isinstance(index, Array | np.ndarray) and index.dtype == BOOL and new.ndim == 0:
        # A mask needs no list of positions, which the host would wait for.
        mask = operand(index)
        if mask.ndim <= x.ndim and dimensions.same_shape(mask.shape, x.shape[: mask.ndim]):
            changed = new if ufunc is None else ufunc(x, new).astype(x.dtype)
            return operand(np.where(expand_dims(mask, range(mask.ndim, x.ndim)), changed, x))
    selection = _Selection(x.shape, index)
    if (extra := new.ndim - len(selection.shape)) > 0:
        new = new.squeeze(range(extra))
    new = broadcast_to(new, selection.shape)

    def write(plain: Index, gathered: Index) -> tuple[Condition, Index, Expr]:
        inside, target = selection.locate(plain, gathered)
        element = load(new, selection.merge(plain, gathered))
        if ufunc is not None:
            element = formulas.FORMULAS[ufunc](cast(so_far(x, target), dtype), element)
        return checked(inside, lift(True, BOOL), _out_of_range(x)), target, cast(element, x.dtype)

    # Gathered positions may repeat, so they are written in order.
    return update(x, selection.plain, selection.gathered, write)


class Updater:
    """at(x)[index].set(value) is a copy of x with those elements replaced.

    The others combine, as np.add.at does, so a position that repeats counts each time.
    """

    def __init__(self, array: Any, index: Any = ...) -> None:
        self._array = array
        self._index = index

    def __getitem__(self, index: Any) -> Updater:
        return Updater(self._array, index)

    def _apply(self, value: Any, ufunc: np.ufunc | None) -> Any:
        if is_tracing() or has_traced([self._array, self._index, value]):
            return _put(operand(self._array), self._index, value, ufunc)
        result = np.array(self._array)
        if ufunc is None:
            result[self._index] = value
        else:
            ufunc.at(result, self._index, value)
        return result

    def set(self, value: Any) -> Any:
        return self._apply(value, None)

    def add(self, value: Any) -> Any:
        return self._apply(value, np.add)

    def multiply(self, value: Any) -> Any:
        return self._apply(value, np.multiply)

    def min(self, value: Any) -> Any:
        return self._apply(value, np.minimum)

    def max(self, value: Any) -> Any:
        return self._apply(value, np.maximum)


def at(array: Any, /) -> Updater:
    """The same as `array.at`, for NumPy's arrays too."""
    return Updater(array)


_MODES: dict[str, Callable[[Any, Extent], Any]] = {
    "raise": lambda indices, extent: indices,
    "wrap": lambda indices, extent: indices % extent,
    "clip": lambda indices, extent: np.clip(indices, 0, extent - 1),
}


@implements(np.take)
def _take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Array:
    x = operand(a).ravel() if axis is None else operand(a)
    along = axis_of(axis or 0, x.ndim)
    require(mode in _MODES, ValueError, "np.take has no mode {}", repr(mode))
    positions = operand(indices)
    require(
        positions.dtype.kind != "f" or is_empty(positions.shape), TypeError, "indices are floats"
    )
    return x[(*[slice(None)] * along, _MODES[mode](converted(positions, I64), x.shape[along]))]


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Array:
    x, positions = operand(arr).ravel() if axis is None else operand(arr), operand(indices)
    along = axis_of(axis or 0, x.ndim)
    message = "the indices {} do not fit {}"
    require(positions.ndim == x.ndim, ValueError, message, positions.shape, x.shape)
    require(positions.dtype.kind in "iu", IndexError, "indices must be integers")
    shape = broadcast_shapes(replaced(x.shape, along, 1), positions.shape)
    extent = x.shape[along]

    def element(i: Index) -> Expr:
        given = cast(load_broadcast(positions, shape, i), I64)
        position = select(given < 0, given + extent, given)
        found = load_broadcast(x, replaced(shape, along, extent), replaced(i, along, position))
        return checked(within(position, extent), found, _out_of_range(x))

    return compute(shape, element)
