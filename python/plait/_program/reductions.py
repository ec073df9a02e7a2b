"""Reductions, running totals and sorting."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from . import dimensions, formulas
from .array import (
    Array,
    as_integer,
    axes_of,
    axis_of,
    converted,
    load,
    operand,
    rearrange,
    reduce,
    replaced,
    so_far,
    sort_positions,
    update,
)
from .dimensions import Extent, size_of
from .errors import refusal
from .mathematics import working_type
from .protocol import implements
from .scalars import BOOL, F64, DType, Expr, Index, as_dtype, cast, less, lift, select
from .scope import require
from .views import expand_dims, moveaxis


def _reduced_axes(x: Array, axis: Any) -> tuple[int, ...]:
    """NumPy lets a scalar pass for a vector here."""
    return () if x.ndim == 0 and axis in (0, -1) else axes_of(axis, x.ndim)


def _fold(
    x: Array,
    combiner: str,
    axis: Any,
    keepdims: bool,
    term: Callable[[Expr], Expr] = lambda element: element,
    finish: Callable[[Expr], Expr] = lambda total: total,
) -> Array:
    axes = sorted(_reduced_axes(x, axis))
    kept = [n for n in range(x.ndim) if n not in axes]

    def each(outer: Index, inner: Index) -> Expr:
        position = dict(zip(kept + axes, outer + inner, strict=True))
        return term(load(x, [position[n] for n in range(x.ndim)]))

    outer, inner = (tuple(x.shape[n] for n in part) for part in (kept, axes))
    result = reduce(outer, combiner, inner, each, finish)
    return expand_dims(result, axes) if keepdims else result


def _count(x: Array, axis: Any) -> Extent:
    return size_of(tuple(x.shape[n] for n in axes_of(axis, x.ndim)))


def _total_type(x: Array, dtype: Any) -> DType:
    return as_dtype(np.zeros(0, x.dtype).sum().dtype if dtype is None else dtype)


def _total(
    combiner: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Array:
    x = operand(a)
    x = converted(x, _total_type(x, dtype))
    if where is not None:
        x = operand(np.where(where, x, x.dtype.type(combiner == "product")))
    wide = working_type(x.dtype)
    result = _fold(x, combiner, axis, keepdims, lambda e: cast(e, wide), lambda e: cast(e, x.dtype))
    if initial is None:
        return result
    initial = converted(operand(initial), x.dtype)
    return operand(result + initial if combiner == "sum" else result * initial)


def _extreme(
    combiner: str,
    a: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Array:
    x = operand(a)
    if initial is None:
        require(where is None, ValueError, "where= needs initial=")
        message = f"the {combiner} of no elements, along axis {{}} of {{}}"
        for n in _reduced_axes(x, axis):
            require(less(0, x.shape[n]), ValueError, message, n, x.shape)
        return _fold(x, combiner, axis, keepdims)
    initial = converted(operand(initial), x.dtype)
    x = x if where is None else operand(np.where(where, x, initial))
    result = _fold(x, combiner, axis, keepdims)
    return operand((np.maximum if combiner == "max" else np.minimum)(result, initial))


def _logical(combiner: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _fold(operand(a), combiner, axis, keepdims, formulas.truth)


def _along(a: Any, axis: Any) -> tuple[Array, int]:
    """Flattened if there is no axis."""
    x = operand(a)
    x = x.ravel() if axis is None or x.ndim == 0 else x
    return x, axis_of(axis or 0, x.ndim)


def _position_of_extreme(combiner: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    x, along = _along(a, axis)
    extreme = _extreme(combiner, x, along)

    def candidate(outer: Index, inner: Index) -> Expr:
        element = load(x, outer[:along] + inner + outer[along:])
        found = element.equals(load(extreme, outer)) | formulas.is_nan(element)
        return select(found, inner[0], x.shape[along])

    result = reduce(extreme.shape, "min", (x.shape[along],), candidate)
    return expand_dims(result, _reduced_axes(operand(a), axis)) if keepdims else result


def _scan(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None) -> Array:
    x, along = _along(a, axis)
    widens = ufunc in (np.add, np.multiply) or dtype is not None
    x = converted(x, _total_type(x, dtype) if widens else x.dtype)

    def step(outer: Index, k: Index) -> tuple[bool, Index, Expr]:
        before, here = ((*outer[:along], k[0] + n, *outer[along:]) for n in (0, 1))
        return True, here, formulas.FORMULAS[ufunc](so_far(x, before), so_far(x, here))

    return update(x, replaced(x.shape, along), (dimensions.maximum(x.shape[along] - 1, 0),), step)


def _from_first_axis(rule: Callable[..., Array]) -> Callable[..., Array]:
    """As a ufunc's method, whose axis defaults to 0."""

    def method(a: Any, axis: Any = 0, dtype: Any = None, **options: Any) -> Array:
        return rule(a, axis, **options, **({} if dtype is None else {"dtype": dtype}))

    return method


for _function, _alias, _ufunc, _rule in (
    (np.sum, np.sum, np.add, functools.partial(_total, "sum")),
    (np.prod, np.prod, np.multiply, functools.partial(_total, "product")),
    (np.max, np.amax, np.maximum, functools.partial(_extreme, "max")),
    (np.min, np.amin, np.minimum, functools.partial(_extreme, "min")),
    (np.any, np.any, np.logical_or, functools.partial(_logical, "max")),
    (np.all, np.all, np.logical_and, functools.partial(_logical, "min")),
):
    implements(_function, _alias)(_rule)
    implements((_ufunc, "reduce"))(_from_first_axis(_rule))
for _scanned in (np.add, np.multiply, np.maximum, np.minimum):
    implements((_scanned, "accumulate"))(_from_first_axis(functools.partial(_scan, _scanned)))
implements(np.cumsum)(functools.partial(_scan, np.add))
implements(np.cumprod)(functools.partial(_scan, np.multiply))
implements(np.argmax)(functools.partial(_position_of_extreme, "max"))
implements(np.argmin)(functools.partial(_position_of_extreme, "min"))


def _real_type(x: Array, dtype: Any = None) -> DType:
    return as_dtype(dtype) if dtype is not None else x.dtype if x.dtype.kind == "f" else F64


def _average(x: Array, axis: Any, keepdims: bool, dtype: DType, count: Any) -> Array:
    wide = working_type(dtype)

    def finish(total: Expr) -> Expr:
        return cast(total / lift(count, wide), dtype)

    return _fold(x, "sum", axis, keepdims, lambda e: cast(e, wide), finish)


@implements(np.mean)
def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    x = operand(a)
    return _average(x, axis, keepdims, _real_type(x, dtype), _count(x, axis))


@implements(np.var)
def _var(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Array:
    x = operand(a)
    dtype = _real_type(x, dtype)
    x = converted(x, working_type(dtype))
    centred = x - _mean(x, axis, keepdims=True)
    count = dimensions.maximum(_count(x, axis) - as_integer(ddof), 0)
    return _average(centred * centred, axis, keepdims, dtype, count)


@implements(np.std)
def _std(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Any:
    return np.sqrt(_var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


@implements(np.average)
def _weighted_mean(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    x = operand(a)
    if weights is None:
        return _mean(x, axis, keepdims=keepdims)
    w = operand(weights)
    if w.ndim != x.ndim:
        require(w.ndim == 1 and axis is not None, TypeError, "these weights need one axis")
        w = w.reshape(replaced([1] * x.ndim, axis_of(axis, x.ndim), -1))
    dtype = np.result_type(_real_type(x), w.dtype)
    w = operand(np.broadcast_to(converted(w, dtype), x.shape))
    return (x * w).sum(axis, keepdims=keepdims) / w.sum(axis, keepdims=keepdims)


@implements(np.ptp)
def _ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _extreme("max", a, axis, keepdims=keepdims) - _extreme("min", a, axis, keepdims=keepdims)


@implements(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _total("sum", converted(operand(a), BOOL), axis, keepdims=keepdims)


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = operand(x)
    x = converted(x, _real_type(x))
    rank = len(axes_of(axis, x.ndim))
    if ord is None or (ord, rank) in ((2, 1), ("fro", 2)):
        return np.sqrt((x * x).sum(axis, keepdims=keepdims))
    if rank != 1 or isinstance(ord, str):
        raise refusal(f"the norm of order {ord!r} over {rank} axes is not supported")
    if ord == 0:
        return _count_nonzero(x, axis, keepdims=keepdims).astype(x.dtype)
    if abs(ord) == np.inf:
        return _extreme("max" if ord > 0 else "min", abs(x), axis, keepdims=keepdims)
    return (abs(x) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord)


@implements(np.argsort)
def _argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    """Always stable."""
    x, along = _along(a, axis)
    rows = moveaxis(x, along, -1)
    key = np.dtype(np.uint8) if x.dtype == BOOL else working_type(x.dtype)
    positions = sort_positions(rows.shape, rows.shape[-1], lambda i: cast(load(rows, i), key))
    return moveaxis(positions, -1, along)


@implements(np.sort)
def _sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    x, along = _along(a, axis)
    positions = _argsort(x, along)
    return rearrange(x, x.shape, lambda i: replaced(i, along, load(positions, i)))


@implements(np.median)
def _median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    x, along = _along(a, axis)
    rows, count = _sort(moveaxis(x, along, -1)), x.shape[along]
    middle = _mean([rows[..., (count - 1) // 2], rows[..., count // 2]], 0)
    result = np.where(np.isnan(rows[..., -1]), np.nan, middle)
    return expand_dims(result, axes_of(axis, operand(a).ndim)) if keepdims else result
