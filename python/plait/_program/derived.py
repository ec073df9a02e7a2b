"""Less common functions, written in terms of the others."""

import functools
from typing import Any

import numpy as np

from .array import axes_of, converted, elementwise, load, operand, rearrange, result_type
from .creation import arange, zeros
from .dimensions import bounds, maximum, minimum, same_shape
from .errors import refusal
from .formulas import is_nan
from .protocol import implements
from .scalars import F64, Expr, cast, equal, guard, less, lift, select
from .scope import require
from .views import at_least

implements(np.real)(lambda val: operand(val))
implements(np.isposinf)(lambda x: x == np.inf)
implements(np.isneginf)(lambda x: x == -np.inf)
implements(np.argwhere)(lambda a: np.stack(np.nonzero(a), axis=1))
# A sorted array is partitioned at every position.
implements(np.partition)(lambda a, kth, axis=-1: np.sort(a, axis))
implements(np.argpartition)(lambda a, kth, axis=-1: np.argsort(a, axis))


@implements(np.array_equal)
def _array_equal(a1: Any, a2: Any) -> Any:
    a, b = operand(a1), operand(a2)
    if a.ndim != b.ndim or any(
        equal(*pair) is False for pair in zip(a.shape, b.shape, strict=True)
    ):
        return np.False_
    if not same_shape(a.shape, b.shape):
        raise refusal(f"np.array_equal needs to know whether {a!r} and {b!r} have one shape")
    return (a == b).all()


@implements(np.nansum)
def _nansum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(a, axis, keepdims=keepdims, where=a == a)


@implements(np.nanmean)
def _nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    x = a if a.dtype.kind == "f" else a.astype(F64)
    count = np.sum(x == x, axis, keepdims=keepdims)
    return (_nansum(x, axis, keepdims=keepdims) / count).astype(x.dtype)


def _nan_extreme(
    extreme: Any, worst: float, a: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    if a.dtype.kind != "f":
        return extreme(a, axis, keepdims=keepdims)
    found = extreme(np.where(a == a, a, worst), axis, keepdims=keepdims)
    return np.where(np.any(a == a, axis, keepdims=keepdims), found, np.nan)


implements(np.nanmax)(functools.partial(_nan_extreme, np.max, -np.inf))
implements(np.nanmin)(functools.partial(_nan_extreme, np.min, np.inf))


@implements(np.rot90)
def _rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = axes_of(axes, m.ndim)
    for _ in range(k % 4):
        m = np.flip(m, second).swapaxes(first, second)
    return m


@implements(np.kron)
def _kron(a: Any, b: Any) -> Any:
    rank = max(operand(a).ndim, operand(b).ndim)
    a, b = at_least(rank, a), at_least(rank, b)
    blocks = np.expand_dims(a, range(1, 2 * rank, 2)) * np.expand_dims(b, range(0, 2 * rank, 2))
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])


@implements(np.cross)
def _cross(a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    for x in (a, b):
        require(equal(x.shape[-1], 3), ValueError, "np.cross takes vectors of 3, not {}", x.shape)
    return np.roll(a, -1, -1) * np.roll(b, 1, -1) - np.roll(a, 1, -1) * np.roll(b, -1, -1)


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    points = operand(x)
    return functools.reduce(lambda y, c: y * points + c, operand(p), np.zeros_like(points))


@implements(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = at_least(1, a), at_least(1, v)
    require(a.ndim == v.ndim == 1, ValueError, "np.convolve takes vectors")
    require(mode in ("full", "same", "valid"), ValueError, "there is no mode {}", repr(mode))
    (m,), (n,) = a.shape, v.shape
    require(less(0, m) & less(0, n), ValueError, "cannot convolve {} and {}", a.shape, v.shape)
    full = np.lib.stride_tricks.sliding_window_view(np.pad(a, n - 1), n) @ v[::-1]
    shorter = minimum(m, n)
    first = {"full": 0, "same": (shorter - 1) // 2, "valid": shorter - 1}[mode]
    count = {"full": m + n - 1, "same": maximum(m, n), "valid": maximum(m, n) - shorter + 1}[mode]
    return rearrange(full, (count,), lambda i: [i[0] + first])


@implements(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    """Bisects, with a step for each bit of the longest that `a` can be."""
    a, v = operand(a), operand(v)
    require(a.ndim == 1 and side in ("left", "right"), ValueError, "expected a vector and a side")
    dtype, (length,) = result_type(a, v), a.shape

    def position(value: Expr) -> Expr:
        found, value = lift(0), cast(value, dtype)
        for bit in reversed(range(bounds(length)[1].bit_length())):
            probe = found + 2**bit
            seen = cast(load(a, [probe - 1]), dtype)
            low, high = (seen, value) if side == "left" else (value, seen)
            is_less = (low < high) | (is_nan(high) & ~is_nan(low))  # NaN sorts last.
            passes = guard(probe <= length, is_less if side == "left" else ~is_less, False)
            found = select(passes, probe, found)
        return found

    return elementwise(position, v)


@implements(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = (converted(operand(each), F64) for each in (x, xp, fp))
    fits = xp.ndim == fp.ndim == 1 and equal(xp.shape[0], fp.shape[0]) & less(0, xp.shape[0])
    require(fits, ValueError, "cannot interpolate {} at {}", fp.shape, xp.shape)
    after = _searchsorted(xp, x, "right")
    low, high = np.maximum(after - 1, 0), np.minimum(after, xp.shape[0] - 1)
    slope = (fp[high] - fp[low]) / (xp[high] - xp[low])
    y = np.where((low == high) & (x == x), fp[low], slope * (x - xp[low]) + fp[low])
    y = y if left is None else np.where(x < xp[0], left, y)
    return y if right is None else np.where(x > xp[-1], right, y)


@implements(np.isin)
def _isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    found = (operand(element)[..., None] == operand(test_elements).ravel()).any(-1)
    return ~found if invert else found


@implements(np.unique)
def _unique(ar: Any) -> Any:
    x = np.sort(ar, None)
    before = np.roll(x, 1)
    return x[((x != before) & (before == before)) | (arange(x.size) == 0)]


@implements(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    x = operand(x)
    require(
        x.ndim == 1 and x.dtype.kind != "f", TypeError, "np.bincount takes a vector of integers"
    )
    bins = x.astype(np.int64)
    length = np.maximum(bins.max(initial=-1) + 1, minlength)
    counts = zeros(length, np.int64 if weights is None else F64)
    # A negative bin must fail, and not count from the end.
    return counts.at[np.where(bins < 0, length, bins)].add(1 if weights is None else weights)
