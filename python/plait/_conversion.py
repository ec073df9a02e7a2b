"""Turns what a caller passes into what the runtime can read in place."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _native
from plait._errors import InputTypeError, InvalidArgumentError, UnsupportedError
from plait._types import code_of, dtype_of


def _is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.name.startswith(("int", "uint"))


def _is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.name.startswith(("float", "bfloat"))


def _bits(integer: np.dtype[Any]) -> int:
    return int(integer.name.partition("int")[2])


def _widens(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    """Whether each value of `source` is one of `target`, and means the same.

    Integers for floats are more often unscaled pixels, or swapped inputs, than they are meant.
    """
    if source.kind == "b":
        return target.kind in "biu"
    if _is_integer(source) and _is_integer(target):
        signed, wanted_signed = source.name.startswith("i"), target.name.startswith("i")
        return signed <= wanted_signed and _bits(source) - signed <= _bits(target) - wanted_signed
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


def as_array(array: NDArray[Any], dtype: Any, copy: bool | None) -> NDArray[Any]:
    """The rest of an __array__ method, whose elements are in `array`."""
    if copy is False and dtype is not None and array.dtype != dtype:
        raise ValueError(f"{array.dtype} cannot become {np.dtype(dtype)} without a copy")
    return np.array(array, dtype) if copy else np.asarray(array, dtype)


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


def _from_dlpack(context: _native.Context, value: Any, what: str) -> _native.Tensor:
    if getattr(value, "requires_grad", False):
        value = value.detach()
    if hasattr(value, "resolve_neg"):  # PyTorch keeps that sign where DLPack does not show it.
        value = value.resolve_neg()
    try:
        try:
            capsule = value.__dlpack__(max_version=(1, 1))
        except TypeError:
            capsule = value.__dlpack__()
        return context.from_capsule(capsule)
    except (BufferError, InvalidArgumentError, UnsupportedError) as error:
        raise InputTypeError(f"{what}: {error}") from error


def _shares_by_dlpack(value: Any) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray | _native.Tensor)


def input_of(context: _native.Context, value: Any, dtype: np.dtype[Any], what: str) -> Any:
    """`value` as a Tensor or a dense array of `dtype`, in the same memory if that can be."""
    if _shares_by_dlpack(value):
        value = _from_dlpack(context, value, what)
    if isinstance(value, _native.Tensor) and value.dtype == dtype:
        return value
    return dense_array(value, dtype, what)


def tensor_of(
    context: _native.Context, value: Any, dtype: np.dtype[Any] | None, what: str
) -> _native.Tensor:
    """The same, always as a Tensor. With no `dtype`, it has the type of `value`."""
    if _shares_by_dlpack(value):
        value = _from_dlpack(context, value, what)
    if dtype is None:
        value = value if isinstance(value, _native.Tensor) else np.asanyarray(value)
        dtype = dtype_of(code_of(value.dtype, what))
    value = input_of(context, value, dtype, what)
    if isinstance(value, _native.Tensor):
        return value
    tensor = _native.wrap_array(value, code_of(dtype), False)
    assert tensor is not None
    return tensor


def destination_of(
    context: _native.Context, value: Any, dtype: np.dtype[Any], what: str
) -> _native.Tensor:
    """A Tensor in the memory of `value`. Nothing is converted, since that would be a copy."""
    if _shares_by_dlpack(value):
        if hasattr(value, "is_contiguous") and not value.is_contiguous():
            raise InputTypeError(
                f"{what}: expected a contiguous tensor, got strides {value.stride()}"
            )
        return _from_dlpack(context, value, what)
    if isinstance(value, _native.Tensor):
        return value
    if isinstance(value, np.ndarray) and value.dtype == dtype:
        tensor = _native.wrap_array(np.asarray(value).view(dtype), code_of(dtype), True)
        if tensor is not None:
            return tensor
    raise InputTypeError(f"{what}: expected a writable, aligned, C-contiguous array of {dtype}")
