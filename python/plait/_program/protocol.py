"""How Python's operators and NumPy's functions reach the rules that trace them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np

from .errors import refusal

if TYPE_CHECKING:
    from .array import Array

Rule = TypeVar("Rule", bound=Callable[..., Any])

# By NumPy's function, or by a ufunc and the name of its method. Filled on import, and then fixed.
_RULES: dict[object, tuple[Callable[..., Any], inspect.Signature]] = {}
# Keywords that ask for nothing with these values, since traced values have no layout or identity.
_IDLE_KEYWORDS: dict[str, tuple[object, ...]] = {
    "out": (None,),
    "where": (True,),
    "order": (None, "C", "K"),
    "subok": (False, True),
    "copy": (None, False, True),
    "device": (None, "cpu"),
}


def implements(*functions: object) -> Callable[[Rule], Rule]:
    """Makes a rule trace NumPy's `functions`. It has their parameters, in their order."""

    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(functions, (rule, inspect.signature(rule))))
        return rule

    return register


def supported() -> set[str]:
    """The names of the NumPy functions that take traced values."""
    return {name_of(key) for key in _RULES if not isinstance(key, tuple)}


def name_of(key: Any) -> str:
    if isinstance(key, tuple):
        return f"{name_of(key[0])}.{key[1]}"
    module = getattr(key, "__module__", "numpy").removeprefix("numpy").lstrip(".")
    return f"{module}.{key.__name__}".lstrip(".")


def _is_idle(key: object, name: str, value: object) -> bool:
    if key is np.ravel and name == "order":  # There "K" is the order in NumPy's memory.
        return value in (None, "C")
    return isinstance(value, bool | str | None) and value in _IDLE_KEYWORDS.get(name, ())


def dispatch(key: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if key not in _RULES:
        raise refusal(f"np.{name_of(key)} is not supported on traced values")
    rule, signature = _RULES[key]
    kwargs = {name: value for name, value in kwargs.items() if not _is_idle(key, name, value)}
    if "out" in kwargs:
        raise refusal(
            f"np.{name_of(key)} cannot write a traced value into an array, as out= and += ask;"
            " write y = y + x"
        )
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise refusal(f"np.{name_of(key)} on traced values: {error}") from None
    return rule(*args, **kwargs)


def operate(ufunc: np.ufunc, *operands: Any) -> Any:
    """An operator. On Python's numbers, and values that stand for them, it gives another such."""
    if any(getattr(x, "__array_ufunc__", True) is None for x in operands):
        return NotImplemented
    if not all(x._weak if isinstance(x, Traced) else type(x) in (int, float) for x in operands):
        return dispatch(ufunc, operands, {})
    if ufunc is np.power and type(operands[1]) is int and operands[1] < 0:
        operands = (operands[0], float(operands[1]))
    result = dispatch(ufunc, operands, {})
    return tuple(x._weakened() for x in result) if ufunc is np.divmod else result._weakened()


def _unary(ufunc: np.ufunc) -> Callable[[Any], Array]:
    return lambda self: operate(ufunc, self)


def _forward(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    return lambda self, other: operate(ufunc, self, other)


def _binary(ufunc: np.ufunc) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return _forward(ufunc), lambda self, other: operate(ufunc, other, self)


class Traced:
    """A value that is known only when the program runs."""

    # Whether it stands for a Python number, which takes the type of the array beside it.
    _weak: bool

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return dispatch(ufunc if method == "__call__" else (ufunc, method), args, kwargs)

    def __array_function__(self, function: object, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(function, args, kwargs)

    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)
    __add__, __radd__ = _binary(np.add)
    __sub__, __rsub__ = _binary(np.subtract)
    __mul__, __rmul__ = _binary(np.multiply)
    __truediv__, __rtruediv__ = _binary(np.divide)
    __floordiv__, __rfloordiv__ = _binary(np.floor_divide)
    __mod__, __rmod__ = _binary(np.remainder)
    __divmod__, __rdivmod__ = _binary(np.divmod)
    __pow__, __rpow__ = _binary(np.power)
    __matmul__, __rmatmul__ = _binary(np.matmul)
    __and__, __rand__ = _binary(np.bitwise_and)
    __or__, __ror__ = _binary(np.bitwise_or)
    __xor__, __rxor__ = _binary(np.bitwise_xor)
    __lshift__, __rlshift__ = _binary(np.left_shift)
    __rshift__, __rrshift__ = _binary(np.right_shift)
    __lt__, __le__ = _forward(np.less), _forward(np.less_equal)
    __gt__, __ge__ = _forward(np.greater), _forward(np.greater_equal)

    def __eq__(self, other: object) -> Any:
        return NotImplemented if isinstance(other, str | None) else operate(np.equal, self, other)

    def __ne__(self, other: object) -> Any:
        if isinstance(other, str | None):
            return NotImplemented
        return operate(np.not_equal, self, other)

    def __bool__(self) -> bool:
        raise refusal(
            f"Python cannot branch on {self!r}, which is known only when the program runs;"
            " use np.where, or cond, while_loop or arange of plait.program"
        )

    def __float__(self) -> NoReturn:
        raise refusal(
            f"{self!r} is known only when the program runs, so it is no Python number; use NumPy's"
            " functions for math's, and zeros, arange, asarray or fori_loop of plait.program"
        )

    __index__ = __int__ = __complex__ = __float__
