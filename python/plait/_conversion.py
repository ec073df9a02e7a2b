"""Turns what a caller passes into what the runtime can read in place."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from plait._errors import InputTypeError


def _is_integer(dtype: np.dtype[Any]) -> bool:
    return "int" in dtype.name


def _is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def _widens(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    """Whether each value of `source` is one of `target`, and means the same.

    Integers for floats are more often unscaled pixels, or swapped inputs, than they are meant.
    """
    if source.kind == "b":
        return target.kind in "biu"
    if _is_integer(source) and _is_integer(target):
        given, wanted = ml_dtypes.iinfo(source), ml_dtypes.iinfo(target)
        return bool(wanted.min <= given.min and given.max <= wanted.max)
    if _is_float(source) and _is_float(target):
        return source == target or (target.itemsize >= 4 and source.itemsize < target.itemsize)
    return False


def _from_numbers(value: Any, dtype: np.dtype[Any], what: str) -> NDArray[Any]:
    """Python's numbers have no width, so they take any type that they fit."""
    try:
        given = np.asarray(value)
    except ValueError as error:
        raise InputTypeError(f"{what}: {error}") from None
    allowed = "biuf" if _is_float(dtype) else "biu"
    if given.size > 0 and given.dtype.kind not in allowed:
        raise InputTypeError(f"{what}: expected {dtype}, got {_brief(value)}")
    with np.errstate(all="ignore"):
        array = given.astype(dtype)
        back = array.astype(np.float64 if _is_float(dtype) else given.dtype)
    if _is_float(dtype):
        fits = np.isfinite(back) == np.isfinite(given.astype(np.float64))
    else:
        fits = (back == given) & ((array.astype(np.float64) < 0) == (given < 0))
    if not fits.all():
        raise InputTypeError(f"{what}: {given[~fits][0]} does not fit {dtype}")
    return array


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 40 else text[:37] + "..."


def dense_array(value: Any, dtype: np.dtype[Any], what: str) -> NDArray[Any]:
    """`value` as an aligned, row-major array of just that dtype. `what` names it in errors."""
    if isinstance(value, bool | int | float | list | tuple | range):
        array = _from_numbers(value, dtype, what)
    elif hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        if isinstance(value, np.ndarray) and hasattr(value, "mask"):
            raise InputTypeError(f"{what}: a masked array has no dense form; pass its filled()")
        array = np.asarray(value)
    else:
        try:
            array = np.asarray(memoryview(value))
        except TypeError:
            kind = type(value).__name__
            raise InputTypeError(f"{what}: expected an array of {dtype}, got {kind}") from None
    given = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    if given != dtype and not _widens(given, dtype):
        raise InputTypeError(
            f"{what}: expected {dtype}, got {given}; convert it with astype if that is meant"
        )
    array = np.asarray(array, dtype, order="C")
    # The view has the very dtype object that the extension looks for.
    return (array if array.flags.aligned else array.copy()).view(dtype)
