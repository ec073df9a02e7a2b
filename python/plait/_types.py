"""Element types, and the descriptions of tensors, functions and devices."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait._errors import InputTypeError

# By plait_element_type: the name in a signature, and NumPy's.
_ELEMENT_TYPES: dict[int, tuple[str, str]] = {
    1: ("f32", "float32"),
    2: ("ui8", "uint8"),
    3: ("i8", "int8"),
    4: ("ui16", "uint16"),
    5: ("i16", "int16"),
    6: ("i32", "int32"),
    7: ("i64", "int64"),
    9: ("i1", "bool"),
    10: ("f16", "float16"),
    11: ("f64", "float64"),
    12: ("ui32", "uint32"),
    13: ("ui64", "uint64"),
    16: ("bf16", "bfloat16"),
    17: ("f8E4M3FN", "float8_e4m3fn"),
    18: ("f8E4M3FNUZ", "float8_e4m3fnuz"),
    19: ("f8E5M2", "float8_e5m2"),
    20: ("f8E5M2FNUZ", "float8_e5m2fnuz"),
    21: ("ui4", "uint4"),
    22: ("i4", "int4"),
    23: ("f4E2M1FN", "float4_e2m1fn"),
    24: ("f8E8M0FNU", "float8_e8m0fnu"),
    25: ("ui2", "uint2"),
    26: ("i2", "int2"),
    27: ("f6E2M3FN", "float6_e2m3fn"),
    28: ("f6E3M2FN", "float6_e3m2fn"),
}

_CODES = {name: code for code, (_, name) in _ELEMENT_TYPES.items()}


@functools.cache
def dtype_of(code: int) -> np.dtype[Any]:
    name = _ELEMENT_TYPES[code][1]
    if name == "bool" or hasattr(np, name):
        return np.dtype(name)
    import ml_dtypes  # Only now, since it takes longer to import than all the rest.

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def code_of(dtype: np.dtype[Any], what: str = "a tensor") -> int:
    if dtype.name not in _CODES:
        raise InputTypeError(f"{what}: Plait has no type {dtype}")
    return _CODES[dtype.name]


def type_name(dtype: np.dtype[Any]) -> str:
    return _ELEMENT_TYPES[code_of(dtype)][0]


def printable(text: str) -> str:
    """With control characters escaped, so that a name from a model is safe to show."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


@dataclass(frozen=True)
class TensorInfo:
    """An input, an output or a parameter.

    A dynamic extent is its symbol's name, or a formula such as "2*batch", or else None.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]

    def __str__(self) -> str:
        extents = ", ".join("?" if extent is None else str(extent) for extent in self.shape)
        return printable(f"{self.name}: {self.dtype}[{extents}]")


@dataclass(frozen=True)
class Signature:
    """A function's name, inputs and outputs, and the inclusive bounds of each symbol."""

    name: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    bounds: Mapping[str, tuple[int, int]]

    def __str__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        return f"{printable(self.name)}({inputs}) -> ({outputs})"


@dataclass(frozen=True)
class Device:
    """A device of this machine, or one that a context has bound, which alone has a name.

    `spec` binds a context to it. `software` says that it is a GPU which the CPU imitates.
    """

    name: str
    spec: str
    description: str
    memory_bytes: int
    software: bool

    @property
    def kind(self) -> str:
        """One of "cpu", "vulkan" and "cuda"."""
        return self.spec.partition(":")[0]


# These two take the tuples that the extension describes a module with.


def tensor_info_of(description: tuple[str, int, tuple[int | str | None, ...]]) -> TensorInfo:
    name, code, shape = description
    return TensorInfo(name, dtype_of(code), shape)


def signature_of(description: tuple[str, Any, Any, Any]) -> Signature:
    name, inputs, outputs, symbols = description
    bounds = {symbol: (least, most) for symbol, least, most in symbols}
    inputs, outputs = (tuple(map(tensor_info_of, side)) for side in (inputs, outputs))
    return Signature(name, inputs, outputs, bounds)
