"""Functions that rearrange the elements of one array. Each is index arithmetic."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import dimensions
from .array import (
    Array,
    as_integer,
    as_integers,
    as_shape,
    axes_of,
    axis_of,
    broadcast_shapes,
    compute,
    elements_of,
    load,
    load_broadcast,
    operand,
    rearrange,
    replaced,
)
from .dimensions import Extent, Shape, same, same_shape, size_of
from .errors import located, refusal
from .protocol import implements
from .scalars import Expr, Index, call, equal, guard, less, lift, select, within
from .scope import require

implements(np.shape)(lambda a: operand(a).shape)
implements(np.ndim)(lambda a: operand(a).ndim)
implements(np.size)(lambda a, axis=None: operand(a).size if axis is None else a.shape[axis])


def unflatten(position: Any, shape: Shape) -> Index:
    index = []
    for extent in reversed(shape[1:]):
        index.append(position % extent)
        position = position // extent
    return (position, *reversed(index)) if shape else ()


@implements(np.reshape)
def reshape(a: Any, shape: Any) -> Array:
    x, given = operand(a), as_integers(shape)
    message = "cannot reshape {} into {}"
    new = given
    if free := [axis for axis, extent in enumerate(given) if same(extent, -1)]:
        rest = size_of(as_shape(replaced(given, free[0])))
        require(less(0, rest), ValueError, message, x.shape, given)
        new = replaced(given, free[0], dimensions.floor_divide(x.size, rest))
    require(equal(size_of(as_shape(new)), x.size), ValueError, message, x.shape, given)
    if same_shape(new, x.shape):
        return x

    def source(index: Index) -> Index:
        position = lift(0)
        for i, extent in zip(index, new, strict=True):
            position = position * extent + i
        return unflatten(position, x.shape)

    return rearrange(x, new, source)


@implements(np.ravel)
def _ravel(a: Any) -> Array:
    return reshape(a, operand(a).size)


@implements(np.transpose)
def _transpose(a: Any, axes: Any = None) -> Array:
    x = operand(a)
    order = axes_of(range(x.ndim)[::-1] if axes is None else axes, x.ndim)
    require(len(order) == x.ndim, ValueError, "the axes {} do not fit {}", order, x.shape)
    if order == tuple(range(x.ndim)):
        return x
    shape = tuple(x.shape[axis] for axis in order)
    return rearrange(x, shape, lambda i: [i[order.index(axis)] for axis in range(x.ndim)])


@implements(np.swapaxes)
def _swapaxes(a: Any, axis1: int, axis2: int) -> Array:
    order = list(range(rank := operand(a).ndim))
    m, n = axis_of(axis1, rank), axis_of(axis2, rank)
    order[m], order[n] = n, m
    return _transpose(a, order)


implements(np.matrix_transpose)(lambda x: _swapaxes(x, -1, -2))


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    rank = operand(a).ndim
    source, destination = axes_of(source, rank), axes_of(destination, rank)
    require(len(source) == len(destination), ValueError, "each axis needs one destination")
    moved = dict(zip(destination, source, strict=True))
    others = (axis for axis in range(rank) if axis not in source)
    return _transpose(a, [moved[axis] if axis in moved else next(others) for axis in range(rank)])


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Array:
    x = operand(a)
    rank = x.ndim + len(as_integers(axis))
    new, extents = axes_of(axis, rank), iter(x.shape)
    shape = tuple(1 if n in new else next(extents) for n in range(rank))
    return rearrange(x, shape, lambda i: [i[n] for n in range(rank) if n not in new])


@implements(np.squeeze)
def _squeeze(a: Any, axis: Any = None) -> Array:
    x = operand(a)
    if axis is None:
        if any(dimensions.decide_equal(extent, 1) is None for extent in x.shape):
            raise refusal(f"the rank of {x!r} after squeeze would be dynamic; name the axes")
        axis = [n for n, extent in enumerate(x.shape) if same(extent, 1)]
    gone = axes_of(axis, x.ndim)
    for n in gone:
        require(equal(x.shape[n], 1), ValueError, "cannot squeeze axis {} of {}", n, x.shape)
    kept = [n for n in range(x.ndim) if n not in gone]
    shape = tuple(x.shape[n] for n in kept)
    return rearrange(
        x, shape, lambda i: [0 if n in gone else i[kept.index(n)] for n in range(x.ndim)]
    )


def at_least(rank: int, a: Any) -> Array:
    x = operand(a)
    return expand_dims(x, range(rank - x.ndim)) if x.ndim < rank else x


def _each_at_least(rank: int, *arrays: Any) -> Any:
    results = tuple(at_least(rank, x) for x in arrays)
    return results[0] if len(results) == 1 else results


implements(np.atleast_1d)(functools.partial(_each_at_least, 1))
implements(np.atleast_2d)(functools.partial(_each_at_least, 2))


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Array:
    x, shape = operand(array), as_shape(shape)
    if same_shape(x.shape, shape) and not x._weak:
        return x
    message = "cannot broadcast {} to {}"
    require(x.ndim <= len(shape), ValueError, message, x.shape, shape)
    for have, want in zip(x.shape[::-1], shape[::-1], strict=False):
        require(equal(have, want) | equal(have, 1), ValueError, message, x.shape, shape)
    return compute(shape, lambda i: load_broadcast(x, shape, i))


@implements(np.broadcast_arrays)
def _broadcast_arrays(*args: Any) -> tuple[Array, ...]:
    arrays = list(map(operand, args))
    shape = broadcast_shapes(*(x.shape for x in arrays))
    return tuple(broadcast_to(x, shape) for x in arrays)


@implements(np.meshgrid)
def _meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    require(indexing in ("xy", "ij"), ValueError, "indexing must be 'xy' or 'ij'")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [
        expand_dims(_ravel(x), replaced(sorted(axes), n)) for x, n in zip(xi, axes, strict=True)
    ]
    return tuple(lines) if sparse else _broadcast_arrays(*lines)


@implements(np.flip)
def _flip(m: Any, axis: Any = None) -> Array:
    x = operand(m)
    axes = axes_of(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if n in axes else 1) for n in range(x.ndim))]


implements(np.flipud)(lambda m: _flip(m, 0))
implements(np.fliplr)(lambda m: _flip(m, 1))


def _along(x: Array, axis: int, extent: Any, source: Any) -> Array:
    """Rearranges one axis."""
    shape = replaced(x.shape, axis, extent)
    return rearrange(x, shape, lambda i: replaced(i, axis, source(i[axis])))


@implements(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Array:
    x = operand(a)
    if axis is None:
        return reshape(_roll(_ravel(x), shift, 0), x.shape)
    shifts, axes = as_integers(shift), as_integers(axis)
    (count,) = broadcast_shapes((len(shifts),), (len(axes),))
    for n in range(int(count)):
        by, along = shifts[n % len(shifts)], axis_of(axes[n % len(axes)], x.ndim)
        extent = x.shape[along]
        x = _along(x, along, extent, lambda i, by=by, extent=extent: (i - by) % extent)
    return x


@implements(np.tile)
def _tile(A: Any, reps: Any) -> Array:  # noqa: N803
    reps = as_shape(reps)
    x = at_least(len(reps), A)
    reps = (1,) * (x.ndim - len(reps)) + reps
    shape = tuple(extent * count for extent, count in zip(x.shape, reps, strict=True))
    return rearrange(x, shape, lambda i: list(map(Expr.__mod__, i, x.shape)))


@implements(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    x = _ravel(a) if axis is None else at_least(1, a)
    along = axis_of(axis or 0, x.ndim)
    counts = as_shape(repeats)
    if len(counts) == 1:
        return _along(x, along, x.shape[along] * counts[0], lambda i: i // counts[0])
    if elements_of(operand(repeats)) is None:
        raise refusal("np.repeat takes one count, or constant ones")
    message = "{} counts do not fit axis {} of {}"
    require(equal(len(counts), x.shape[along]), ValueError, message, len(counts), along, x.shape)
    return x.take(np.repeat(np.arange(len(counts)), repeats), along)


def _pairs(values: Any, rank: int) -> Sequence[Sequence[Any]]:
    """A value for each end of each axis."""
    return np.broadcast_to(np.array(values, object), (rank, 2)).tolist()  # type: ignore[no-any-return]


def _fold_back(position: Expr, period: Any, mirror: Any) -> Expr:
    phase = position % period
    return call("min", phase, mirror - phase)


_PADDINGS: dict[str, Callable[[Expr, Extent], Expr]] = {
    "edge": lambda i, n: call("min", call("max", i, 0), n - 1),
    "wrap": lambda i, n: i % n,
    "reflect": lambda i, n: _fold_back(i, *[dimensions.maximum(2 * n - 2, 1)] * 2),
    "symmetric": lambda i, n: _fold_back(i, 2 * n, 2 * n - 1),
}


def _pad_axis(x: Array, axis: int, widths: Sequence[Any], mode: str, fills: Sequence[Any]) -> Array:
    (before, after), extent = as_shape(widths), x.shape[axis]
    if same(before + after, 0):
        return x
    if mode != "constant":
        require(less(0, extent), ValueError, "cannot extend the empty axis {} of {}", axis, x.shape)
        source = _PADDINGS[mode]
        return _along(x, axis, before + extent + after, lambda i: source(i - before, extent))
    first, last = (load(operand(fill).astype(x.dtype), ()) for fill in fills)

    def element(i: Index) -> Expr:
        position = i[axis] - before
        fill = first if fills[0] is fills[1] else select(position < 0, first, last)
        return guard(within(position, extent), load(x, replaced(i, axis, position)), fill)

    return compute(replaced(x.shape, axis, before + extent + after), element)


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Array:
    x = operand(array)
    if mode != "constant" and mode not in _PADDINGS:
        raise refusal(f"np.pad's modes are constant, {', '.join(_PADDINGS)}; not {mode!r}")
    if isinstance(pad_width, dict):
        given = {axis_of(axis, x.ndim): _pairs(width, 1)[0] for axis, width in pad_width.items()}
        pad_width = [given.get(axis, (0, 0)) for axis in range(x.ndim)]
    is_one = isinstance(constant_values, Array)
    fills = [[constant_values] * 2] * x.ndim if is_one else _pairs(constant_values, x.ndim)
    for axis, widths in enumerate(_pairs(pad_width, x.ndim)):
        x = _pad_axis(x, axis, widths, mode, fills[axis])
    return x


@implements(np.diagonal)
def _diagonal(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Array:
    x, offset = moveaxis(a, (axis1, axis2), (-2, -1)), as_integer(offset)
    row, column = dimensions.maximum(-offset, 0), dimensions.maximum(offset, 0)
    length = dimensions.maximum(dimensions.minimum(x.shape[-2] - row, x.shape[-1] - column), 0)
    return rearrange(x, (*x.shape[:-2], length), lambda i: (*i[:-1], i[-1] + row, i[-1] + column))


@implements(np.diag)
def _diag(v: Any, k: int = 0) -> Array:
    x = operand(v)
    if x.ndim == 2:
        return _diagonal(x, k)
    require(x.ndim == 1, ValueError, "np.diag takes a vector or a matrix, not {}", x.shape)
    return compute(
        (x.shape[0] + abs(k),) * 2,
        lambda i: guard((i[1] - i[0]).equals(k), load(x, [i[k < 0]]), 0),
    )


def _triangle(sign: int, m: Any, k: Any = 0) -> Array:
    x = operand(m)
    x, k = broadcast_to(x, x.shape * 2) if x.ndim == 1 else x, as_integer(k)
    require(x.ndim >= 2, TypeError, "a scalar has no triangle")
    return compute(x.shape, lambda i: select(sign * (i[-1] - i[-2] - k) >= 0, load(x, i), 0))


implements(np.triu)(functools.partial(_triangle, 1))
implements(np.tril)(functools.partial(_triangle, -1))


@implements(np.lib.stride_tricks.sliding_window_view)
def _windows(x: Any, window_shape: Any, axis: Any = None) -> Array:
    x, window = operand(x), as_shape(window_shape)
    axes = range(x.ndim) if axis is None else [axis_of(n, x.ndim) for n in as_integers(axis)]
    if len(axes) != len(window):
        raise located(ValueError, f"the window {window} does not fit {len(axes)} axes")
    shape = list(x.shape)
    for n, extent in zip(axes, window, strict=True):
        shape[n] = shape[n] - extent + 1
        require(less(0, shape[n]), ValueError, "the window {} does not fit {}", window, x.shape)

    def source(i: Index) -> Index:
        index = list(i[: x.ndim])
        for n, offset in zip(axes, i[x.ndim :], strict=True):
            index[n] = index[n] + offset
        return tuple(index)

    return rearrange(x, (*shape, *window), source)
