"""Functions that join arrays, or cut one up."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import dimensions
from .array import (
    Array,
    as_integers,
    axis_of,
    compute,
    converted,
    load,
    operand,
    replaced,
    result_type,
)
from .dimensions import same
from .errors import located
from .protocol import implements
from .scalars import Expr, Index, as_dtype, equal, guard
from .scope import require
from .views import at_least, broadcast_to, expand_dims

# More are joined in stages, which bounds the size of a kernel.
_MOST_PARTS = 32


def _join(parts: Sequence[Array], axis: int) -> Array:
    if len(parts) > _MOST_PARTS:
        groups = range(0, len(parts), _MOST_PARTS)
        return _join([_join(parts[n : n + _MOST_PARTS], axis) for n in groups], axis)
    starts = list(itertools.accumulate((x.shape[axis] for x in parts), initial=0))

    def element(i: Index, first: int = 0, end: int = len(parts)) -> Expr:
        if end - first == 1:
            return load(parts[first], replaced(i, axis, i[axis] - starts[first]))
        middle = (first + end) // 2
        return guard(i[axis] < starts[middle], element(i, first, middle), element(i, middle, end))

    return compute(replaced(parts[0].shape, axis, starts[-1]), element)


@implements(np.concatenate)
def _concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Array:
    parts = [operand(x).ravel() if axis is None else operand(x) for x in arrays]
    require(len(parts) > 0, ValueError, "there are no arrays to join")
    first, along = parts[0], axis_of(axis or 0, parts[0].ndim)
    for x in parts:
        fits = x.ndim == first.ndim
        for m, n in zip(replaced(first.shape, along), replaced(x.shape, along), strict=False):
            fits = fits & equal(m, n)
        require(
            fits, ValueError, "cannot join {} and {} along axis {}", first.shape, x.shape, along
        )
    dtype = result_type(*parts) if dtype is None else as_dtype(dtype)
    parts = [x for x in parts if not same(x.shape[along], 0)] or parts[:1]
    return _join([converted(x, dtype) for x in parts], along)


@implements(np.stack)
def _stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Array:
    return _concatenate([expand_dims(x, axis) for x in arrays], axis, dtype=dtype)


@implements(np.vstack)
def _vstack(tup: Any, *, dtype: Any = None) -> Array:
    return _concatenate([at_least(2, x) for x in tup], dtype=dtype)


@implements(np.hstack)
def _hstack(tup: Any, *, dtype: Any = None) -> Array:
    parts = [at_least(1, x) for x in tup]
    return _concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype)


@implements(np.column_stack)
def _column_stack(tup: Any) -> Array:
    return _concatenate([x if x.ndim > 1 else at_least(2, x).T for x in map(operand, tup)], 1)


@implements(np.dstack)
def _dstack(tup: Any) -> Array:
    return _concatenate(
        [x if x.ndim > 2 else at_least(2, x)[..., None] for x in map(operand, tup)], 2
    )


@implements(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Array:
    return _concatenate([arr, values], axis)


def _cut(x: Array, axis: int, start: Any, stop: Any) -> Array:
    return x[(*[slice(None)] * axis, slice(start, stop))]


@implements(np.array_split)
def _array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    x = operand(ary)
    along = axis_of(axis, x.ndim)
    if not isinstance(indices_or_sections, int | np.integer):
        ends = [0, *as_integers(indices_or_sections), None]
        return [_cut(x, along, *pair) for pair in itertools.pairwise(ends)]
    if (count := int(indices_or_sections)) <= 0:
        raise located(ValueError, f"cannot split into {count} parts")
    each, rest = x.shape[along] // count, x.shape[along] % count
    starts = [n * each + dimensions.minimum(n, rest) for n in range(count + 1)]
    return [_piece(x, along, start, stop - start) for start, stop in itertools.pairwise(starts)]


def _piece(x: Array, axis: int, start: Any, length: Any) -> Array:
    shape = replaced(x.shape, axis, length)
    return compute(shape, lambda i: load(x, replaced(i, axis, i[axis] + start)))


@implements(np.split)
def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    x, count = operand(ary), indices_or_sections
    if not isinstance(count, int | np.integer) or count <= 0:
        return _array_split(x, count, axis)
    along, count = axis_of(axis, x.ndim), int(count)
    message = "cannot split axis {} of {} into {} equal parts"
    require(equal(x.shape[along] % count, 0), ValueError, message, along, x.shape, count)
    each = x.shape[along] // count
    return [_piece(x, along, n * each, each) for n in range(count)]


implements(np.vsplit)(lambda ary, indices_or_sections: _split(ary, indices_or_sections))
implements(np.hsplit)(
    lambda ary, indices_or_sections: _split(ary, indices_or_sections, min(ary.ndim - 1, 1))
)
implements(np.unstack)(lambda x, axis=0: tuple(np.moveaxis(x, axis, 0)))


@implements(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    x = operand(a)
    along = axis_of(axis, x.ndim)
    require(n >= 0, ValueError, "the order must not be negative")
    if n > 0 and (prepend is not None or append is not None):
        parts = [operand(part) for part in (prepend, x, append) if part is not None]
        edge = replaced(x.shape, along, 1)
        x = _concatenate([p if p.ndim else broadcast_to(p, edge) for p in parts], along)
    for _ in range(n):
        later, earlier = _cut(x, along, 1, None), _cut(x, along, None, -1)
        x = later != earlier if x.dtype.kind == "b" else later - earlier
    return x
