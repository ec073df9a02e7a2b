"""Functions that work element by element."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import formulas
from .array import (
    Array,
    compute,
    convert,
    converted,
    elementwise,
    has_traced,
    load,
    operand,
    result_type,
)
from .errors import located
from .protocol import implements
from .scalars import F16, F32, F64, I64, DType, Expr, as_dtype, call, cast, select

_U64 = np.dtype(np.uint64)


def working_type(dtype: DType) -> DType:
    return F32 if dtype == F16 else dtype


def _loop_of(ufunc: np.ufunc, arrays: list[Array], dtype: Any = None) -> tuple[DType, ...]:
    """The types of the operands and of the result, as NumPy chooses them."""
    given = [(float if x.dtype.kind == "f" else int) if x._weak else x.dtype for x in arrays]
    signature = (None,) * len(arrays) + (None if dtype is None else np.dtype(dtype),)
    try:
        return tuple(map(as_dtype, ufunc.resolve_dtypes((*given, None), signature=signature)))
    except TypeError as error:
        raise located(TypeError, str(error)) from None


def _map(formula: Callable[..., Expr], arrays: list[Array], loop: tuple[DType, ...]) -> Array:
    def element(*given: Expr) -> Expr:
        typed = map(convert, arrays, given, loop)
        return cast(formula(*(cast(x, working_type(x.dtype)) for x in typed)), loop[-1])

    return elementwise(element, *arrays)


def _apply(ufunc: np.ufunc, *inputs: Any, dtype: Any = None) -> Array:
    arrays = list(map(operand, inputs))
    return _map(formulas.FORMULAS[ufunc], arrays, _loop_of(ufunc, arrays, dtype))


def _compare_integers(formula: Callable[..., Expr], a: Expr, b: Expr) -> Expr:
    """Exactly, though no type holds both."""
    if (a.dtype == _U64) == (b.dtype == _U64):
        wide = _U64 if a.dtype == _U64 else I64
        return formula(cast(a, wide), cast(b, wide))
    is_negative = (b if a.dtype == _U64 else a) < 0
    roughly = formula(cast(a, F32), cast(b, F32))
    return select(is_negative, roughly, formula(cast(a, _U64), cast(b, _U64)))


def _compare(ufunc: np.ufunc, x1: Any, x2: Any) -> Array:
    a, b = operand(x1), operand(x2)
    formula = formulas.COMPARISONS[ufunc]
    if a.dtype.kind in "iu" and b.dtype.kind in "iu" and a.dtype != b.dtype:
        own, other = (a, x2) if b._weak else (b, x1)
        if (
            type(other) is not int
            or not np.iinfo(own.dtype).min <= other <= np.iinfo(own.dtype).max
        ):
            return elementwise(functools.partial(_compare_integers, formula), a, b)
    dtype = result_type(a, b)
    return _map(formula, [a, b], (dtype, dtype, np.dtype(bool)))


def _outer(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    return ufunc(a.reshape(*a.shape, *[1] * b.ndim), b)


for _ufunc in formulas.FORMULAS:
    implements(_ufunc)(functools.partial(_apply, _ufunc))
for _ufunc in formulas.COMPARISONS:
    implements(_ufunc)(functools.partial(_compare, _ufunc))
for _ufunc in formulas.FORMULAS | formulas.COMPARISONS:
    implements((_ufunc, "outer"))(functools.partial(_outer, _ufunc))


def erf(x: Any, /) -> Any:
    """The error function, which NumPy lacks."""
    if not has_traced(x):
        return np.vectorize(math.erf, otypes=[np.result_type(np.asarray(x), np.float16)])(x)
    arrays = [operand(x)]
    return _map(functools.partial(call, "erf"), arrays, _loop_of(np.tanh, arrays))


@implements(np.divmod)
def _divmod(x1: Any, x2: Any) -> tuple[Array, Array]:
    return _apply(np.floor_divide, x1, x2), _apply(np.remainder, x1, x2)


@implements(np.astype)
def _astype(x: Any, dtype: Any) -> Array:
    return elementwise(lambda element: cast(element, as_dtype(dtype)), operand(x))


@implements(np.copy)
def _copy(a: Any) -> Array:
    x = operand(a)
    return compute(x.shape, lambda i: load(x, i))


@implements(np.where)
def where(condition: Any, *sides: Any) -> Any:
    if not sides:
        return np.nonzero(condition)
    if len(sides) != 2:
        raise located(ValueError, "np.where takes both sides or neither")
    x, y = map(operand, sides)
    dtype = result_type(x, y)
    return elementwise(
        lambda c, a, b: select(formulas.truth(c), cast(a, dtype), cast(b, dtype)),
        *(operand(condition), x, y),
    )


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    dtype = result_type(*map(operand, [*choicelist, default]))
    result = converted(operand(default), dtype)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = where(condition, converted(operand(choice), dtype), result)
    return result


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    x = operand(a)
    x = converted(x, x.dtype)
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if x.dtype.kind in "iu":
        # A Python integer may lie beyond the type's range.
        low = None if type(low) is int and low <= np.iinfo(x.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(x.dtype).max else high
    x = converted(x, result_type(x, *(operand(end) for end in (low, high) if end is not None)))
    x = x if low is None else _apply(np.maximum, x, low)
    return x if high is None else _apply(np.minimum, x, high)


@implements(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    x = operand(a)
    if x.dtype.kind in "iu":
        return x if decimals >= 0 else _round(x.astype(F64), decimals).astype(x.dtype)
    scale = 10.0 ** abs(decimals)
    if decimals == 0:
        return np.rint(x)
    return np.rint(x * scale) / scale if decimals > 0 else np.rint(x / scale) * scale


@implements(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = operand(x)
    if x.dtype.kind != "f":
        return x
    most = float(np.finfo(x.dtype).max)
    values = [nan, most if posinf is None else posinf, -most if neginf is None else neginf]
    return _select([np.isnan(x), x == np.inf, x == -np.inf], values, x).astype(x.dtype)


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = operand(a), operand(b) * 1.0
    close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@implements(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return _isclose(a, b, rtol, atol, equal_nan).all()


@implements(np.result_type)
def _result_type(*values: Any) -> DType:
    return np.result_type(*(_sample_of(x) if has_traced(x) else x for x in values))


def _sample_of(value: Any) -> Any:
    x = operand(value)
    return x.dtype.type(0).item() if x._weak else x.dtype
