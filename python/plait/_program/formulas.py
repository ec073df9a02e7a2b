"""NumPy's ufuncs as scalar expressions. Operands have the types of NumPy's loop."""

import functools
import math
from collections.abc import Callable

import numpy as np

from .scalars import BOOL, F64, I64, Expr, bitcast, call, cast, checked, lift, select

exp, log, sqrt, tanh, sin, cos, atan, floor, ceil, rint, maximum, minimum = (
    functools.partial(call, name)
    for name in (
        "exp", "log", "sqrt", "tanh", "sin", "cos", "atan", "floor", "ceil", "round", "max", "min"
    )
)  # fmt: skip


def _is_float(x: Expr) -> bool:
    return x.dtype.kind == "f"


def _on_floats(formula: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    return lambda x: formula(x) if _is_float(x) else x


def is_nan(x: Expr) -> Expr:
    return x.differs(x) if _is_float(x) else lift(False, BOOL)


def is_infinite(x: Expr) -> Expr:
    return abs(x).equals(math.inf) if _is_float(x) else lift(False, BOOL)


def is_finite(x: Expr) -> Expr:
    return abs(x) < math.inf if _is_float(x) else lift(True, BOOL)


def truth(x: Expr) -> Expr:
    return cast(x, BOOL)


def add(a: Expr, b: Expr) -> Expr:
    return maximum(a, b) if a.dtype == BOOL else a + b


def multiply(a: Expr, b: Expr) -> Expr:
    return minimum(a, b) if a.dtype == BOOL else a * b


def _sign_bit(x: Expr) -> Expr:
    return bitcast(x, np.dtype(f"i{x.dtype.itemsize}")) < 0


def _copy_sign(magnitude: Expr, sign: Expr) -> Expr:
    return select(_sign_bit(sign), -abs(magnitude), abs(magnitude))


def _sign(x: Expr) -> Expr:
    return select(x > 0, lift(1, x.dtype), select(x < 0, lift(-1, x.dtype), abs(x)))


def _exact_remainder(x: Expr, y: Expr) -> Expr:
    """Of positive doubles whose quotient is below 2^26. Halves of y make each product exact."""
    high = bitcast(bitcast(y, I64) & -(2**27), F64)
    quotient = floor(x / y)
    rest = (x - quotient * high) - quotient * (y - high)
    return select(x < y, x, select(rest < 0, rest + y, rest))


def _is_reducible(a: Expr, b: Expr) -> Expr:
    return ~(abs(cast(a, F64)) >= abs(cast(b, F64)) * 2.0**52)


def _float_fmod(a: Expr, b: Expr) -> Expr:
    x, y = abs(cast(a, F64)), abs(cast(b, F64))
    return _copy_sign(cast(_exact_remainder(_exact_remainder(x, y * 2.0**26), y), a.dtype), a)


def _fmod(a: Expr, b: Expr) -> Expr:
    if not _is_float(a):
        return call("rem", a, b)
    is_defined = _is_reducible(a, b) | b.equals(0) | is_infinite(a)
    return checked(is_defined, _float_fmod(a, b), "a float remainder's quotient is over 2**52")


def _rounds_down(rest: Expr, b: Expr) -> Expr:
    return truth(rest.differs(0) & ((rest < 0) ^ (b < 0)))


def _remainder(a: Expr, b: Expr) -> Expr:
    rest = _fmod(a, b)
    rest = select(_rounds_down(rest, b), rest + b, rest)
    return _copy_sign(rest, b) if _is_float(a) else rest


def _floor_divide(a: Expr, b: Expr) -> Expr:
    if not _is_float(a):
        return a / b - cast(_rounds_down(call("rem", a, b), b), a.dtype)
    rest = _float_fmod(a, b)
    near = (a - rest) / b - cast(_rounds_down(rest, b), a.dtype)
    whole = select(near - floor(near) > 0.5, floor(near) + 1, floor(near))
    return select(_is_reducible(a, b) | (is_infinite(a) & b.differs(0)), whole, a / b)


def _whole_power(base: Expr, exponent: int) -> Expr:
    if exponent < 2:
        return base if exponent else lift(1, base.dtype)
    root = _whole_power(base, exponent // 2)
    return root * root * base if exponent % 2 else root * root


def _power(base: Expr, exponent: Expr) -> Expr:
    known = exponent.value
    if _is_float(base):
        if known in (0, 1, 2, 3, 4):
            return _whole_power(base, int(known))
        return (
            sqrt(base) if known == 0.5 else 1 / base if known == -1 else call("pow", base, exponent)
        )
    if known is not None and known >= 0:
        return _whole_power(base, known)
    result = lift(1, base.dtype)
    for bit in range(8 * base.dtype.itemsize):
        result = select(truth(call("shr", exponent, bit) & 1), result * base, result)
        base = base * base
    return checked(exponent >= 0, result, "an integer is raised to a negative power")


def _is_shift(count: Expr) -> Expr:
    return truth((count >= 0) & (count < 8 * count.dtype.itemsize))


def _shift_right(x: Expr, count: Expr) -> Expr:
    return select(_is_shift(count), call("shr", x, count), select(x < 0, ~lift(0, x.dtype), 0))


def _log1p(x: Expr) -> Expr:
    # The last factor undoes the rounding of the sum.
    total = 1 + x
    return select(total.equals(1) | x.equals(math.inf), x, log(total) * (x / (total - 1)))


def _expm1(x: Expr) -> Expr:
    half = tanh(x * 0.5)
    return select(abs(x) < 0.5, (half + half) / (1 - half), exp(x) - 1)


def _logarithm(base: float) -> Callable[[Expr], Expr]:
    def formula(x: Expr) -> Expr:
        # Whole powers give whole numbers, which callers round.
        near = log(x) * (1 / math.log(base))
        return select(call("pow", base, rint(near)).equals(x), rint(near), near)

    return formula


def _cosh(x: Expr) -> Expr:
    root = exp(abs(x) * 0.5)  # exp(x) would overflow too early.
    half = root * 0.5 * root
    return half + 0.25 / half


def _inverse_hyperbolic(x: Expr, small: Expr) -> Expr:
    return select(x > 2.0**28, log(x) + math.log(2), _log1p(small))


def _arcsinh(x: Expr) -> Expr:
    a = abs(x)
    return _copy_sign(_inverse_hyperbolic(a, a + a * a / (1 + sqrt(1 + a * a))), x)


def _arctan2(y: Expr, x: Expr) -> Expr:
    a, b = abs(y), abs(x)
    angle = atan(select(a.equals(b), select(a.equals(0), a, 1), a / b))
    return _copy_sign(select(_sign_bit(x), math.pi - angle, angle), y)


def _hypot(x: Expr, y: Expr) -> Expr:
    large, small = maximum(abs(x), abs(y)), minimum(abs(x), abs(y))
    ratio = select(large.equals(0), large, small / large)
    return select(is_infinite(x) | is_infinite(y), math.inf, large * sqrt(1 + ratio * ratio))


def _cbrt(x: Expr) -> Expr:
    near = call("pow", abs(x), 1 / 3)
    better = near - (near - abs(x) / (near * near)) / 3
    return select(x.equals(0) | is_infinite(x), x, _copy_sign(better, x))


def _log_add_exp(a: Expr, b: Expr) -> Expr:
    return select(a.equals(b), a + math.log(2), maximum(a, b) + _log1p(exp(-abs(a - b))))


def _ignoring_nan(formula: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    return lambda a, b: select(is_nan(a), b, select(is_nan(b), a, formula(a, b)))


COMPARISONS: dict[np.ufunc, Callable[..., Expr]] = {
    np.equal: Expr.equals,
    np.not_equal: Expr.differs,
    np.less: Expr.__lt__,
    np.less_equal: Expr.__le__,
    np.greater: Expr.__gt__,
    np.greater_equal: Expr.__ge__,
}

FORMULAS: dict[np.ufunc, Callable[..., Expr]] = {
    np.add: add,
    np.subtract: Expr.__sub__,
    np.multiply: multiply,
    np.divide: Expr.__truediv__,
    np.floor_divide: _floor_divide,
    np.remainder: _remainder,
    np.fmod: _fmod,
    np.power: _power,
    np.float_power: _power,
    np.negative: Expr.__neg__,
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.absolute: lambda x: x if x.dtype == BOOL else abs(x),
    np.fabs: abs,
    np.sign: _sign,
    np.signbit: _sign_bit,
    np.copysign: _copy_sign,
    np.heaviside: lambda x, middle: select(x.equals(0), middle, maximum(_sign(x), 0)),
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.sqrt: sqrt,
    np.cbrt: _cbrt,
    np.hypot: _hypot,
    np.maximum: maximum,
    np.minimum: minimum,
    np.fmax: _ignoring_nan(maximum),
    np.fmin: _ignoring_nan(minimum),
    np.floor: _on_floats(floor),
    np.ceil: _on_floats(ceil),
    np.rint: rint,
    np.trunc: _on_floats(lambda x: select(x < 0, ceil(x), floor(x))),
    np.exp: exp,
    np.exp2: lambda x: call("pow", 2, x),
    np.expm1: _expm1,
    np.log: log,
    np.log2: _logarithm(2),
    np.log10: _logarithm(10),
    np.log1p: _log1p,
    np.logaddexp: _log_add_exp,
    np.sin: sin,
    np.cos: cos,
    np.tan: lambda x: sin(x) / cos(x),
    np.arcsin: lambda x: atan(x / sqrt((1 - x) * (1 + x))),
    np.arccos: lambda x: 2 * atan(sqrt((1 - x) / (1 + x))),
    np.arctan: atan,
    np.arctan2: _arctan2,
    np.sinh: lambda x: tanh(x) * _cosh(x),
    np.cosh: _cosh,
    np.tanh: tanh,
    np.arcsinh: _arcsinh,
    np.arccosh: lambda x: _inverse_hyperbolic(x, (x - 1) + sqrt(x - 1) * sqrt(x + 1)),
    np.arctanh: lambda x: _copy_sign(0.5 * _log1p(2 * abs(x) / (1 - abs(x))), x),
    **dict.fromkeys((np.deg2rad, np.radians), lambda x: x * (math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda x: x * (180 / math.pi)),
    np.isnan: is_nan,
    np.isinf: is_infinite,
    np.isfinite: is_finite,
    np.logical_and: lambda a, b: truth(a) & truth(b),
    np.logical_or: lambda a, b: truth(a) | truth(b),
    np.logical_xor: lambda a, b: truth(a) ^ truth(b),
    np.logical_not: lambda x: ~truth(x),
    np.bitwise_and: Expr.__and__,
    np.bitwise_or: Expr.__or__,
    np.bitwise_xor: Expr.__xor__,
    np.invert: Expr.__invert__,
    np.left_shift: lambda x, count: select(_is_shift(count), call("shl", x, count), 0),
    np.right_shift: _shift_right,
}
