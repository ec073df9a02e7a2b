"""Arrays from nothing, whose shapes may be dynamic. Outside a trace, these are NumPy's."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from . import dimensions
from .array import (
    Array,
    as_integer,
    as_shape,
    compute,
    converted,
    has_traced,
    operand,
    result_type,
)
from .errors import located
from .protocol import implements
from .scalars import as_dtype, cast
from .scope import is_tracing
from .views import broadcast_to

Parameters = ParamSpec("Parameters")


def _like_numpy(rule: Callable[Parameters, Array]) -> Callable[Parameters, Any]:
    """NumPy's own function reaches the rule only with like=."""
    original = getattr(np, rule.__name__)
    implements(original)(rule)

    @functools.wraps(rule)
    def create(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Any:
        return (rule if is_tracing() or has_traced(args) else original)(*args, **kwargs)

    return create


@_like_numpy
def asarray(a: Any, dtype: Any = None) -> Array:
    """A traced array from a NumPy array, or from nested lists that may hold traced values."""
    if dtype is not None and not has_traced(a):
        a = np.asarray(a, dtype)
    x = operand(a)
    return converted(x, x.dtype if dtype is None else as_dtype(dtype))


@_like_numpy
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    """As np.full, but the shape and the value may be traced."""
    return broadcast_to(asarray(fill_value, dtype), shape)


@_like_numpy
def zeros(shape: Any, dtype: Any = float) -> Array:
    """As np.zeros, but the shape may be dynamic."""
    return operand(full(shape, 0, np.dtype(dtype)))


@_like_numpy
def ones(shape: Any, dtype: Any = float) -> Array:
    """As np.ones, but the shape may be dynamic."""
    return operand(full(shape, 1, np.dtype(dtype)))


@_like_numpy
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Array:  # noqa: N803
    """As np.eye, but the extents and the diagonal may be dynamic."""
    shape, k = as_shape((N, N if M is None else M)), as_integer(k)
    return compute(shape, lambda i: cast((i[1] - i[0]).equals(k), as_dtype(dtype)))


@_like_numpy
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Array:  # noqa: N803
    """As np.tri, but the extents and the diagonal may be dynamic."""
    return operand(np.tril(ones((N, N if M is None else M), dtype), k))


@_like_numpy
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Array:
    """As np.arange. With dynamic or traced ends, it takes integers, and a constant step."""
    start, stop = (0, start) if stop is None else (start, stop)
    if not has_traced([start, stop, step]):
        return operand(np.arange(start, stop, step, dtype=dtype))
    first, end, by = as_integer(start), as_integer(stop), step.__index__()
    if by == 0:
        raise located(ZeroDivisionError, "the step of arange is zero")
    span = end - first if by > 0 else first - end
    length = dimensions.maximum((span + abs(by) - 1) // abs(by), 0)
    return compute((length,), lambda i: cast(i[0] * by + first, as_dtype(dtype or np.int64)))


@_like_numpy
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None
) -> Array:
    """As np.linspace, but the ends and the count may be traced."""
    first, last, (count,) = operand(start), operand(stop), as_shape(num)
    real = result_type(first, last, operand(0.0))
    steps = arange(count).reshape(count, *[1] * max(first.ndim, last.ndim))
    divisions = dimensions.maximum(count - 1 if endpoint else count, 1)
    first, last = converted(first, real), converted(last, real)
    points = np.where(
        steps == divisions, last, first + steps.astype(real) * ((last - first) / divisions)
    )
    if dtype is not None and np.dtype(dtype).kind in "iu":
        points = np.floor(points)
    return converted(operand(points), real if dtype is None else as_dtype(dtype))


@implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    x = operand(a)
    return full(
        x.shape if shape is None else shape, fill_value, x.dtype if dtype is None else dtype
    )


@implements(np.zeros_like, np.empty_like)
def _zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return _full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def _ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return _full_like(a, 1, dtype, shape=shape)
