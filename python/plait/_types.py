"""Element types, and the descriptions of tensors, functions and devices."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import ml_dtypes
import numpy as np

# By plait_element_type: the name in a signature, and NumPy's type.
_ELEMENT_TYPES: dict[int, tuple[str, Any]] = {
    1: ("f32", np.float32),
    2: ("ui8", np.uint8),
    3: ("i8", np.int8),
    4: ("ui16", np.uint16),
    5: ("i16", np.int16),
    6: ("i32", np.int32),
    7: ("i64", np.int64),
    9: ("i1", np.bool_),
    10: ("f16", np.float16),
    11: ("f64", np.float64),
    12: ("ui32", np.uint32),
    13: ("ui64", np.uint64),
    16: ("bf16", ml_dtypes.bfloat16),
    17: ("f8E4M3FN", ml_dtypes.float8_e4m3fn),
    18: ("f8E4M3FNUZ", ml_dtypes.float8_e4m3fnuz),
    19: ("f8E5M2", ml_dtypes.float8_e5m2),
    20: ("f8E5M2FNUZ", ml_dtypes.float8_e5m2fnuz),
    21: ("ui4", ml_dtypes.uint4),
    22: ("i4", ml_dtypes.int4),
    23: ("f4E2M1FN", ml_dtypes.float4_e2m1fn),
    24: ("f8E8M0FNU", ml_dtypes.float8_e8m0fnu),
    25: ("ui2", ml_dtypes.uint2),
    26: ("i2", ml_dtypes.int2),
    27: ("f6E2M3FN", ml_dtypes.float6_e2m3fn),
    28: ("f6E3M2FN", ml_dtypes.float6_e3m2fn),
}

# The extension reads this list. A code that is not in use has a type that no element has.
DTYPES: list[np.dtype[Any]] = [
    np.dtype(_ELEMENT_TYPES[code][1] if code in _ELEMENT_TYPES else np.void)
    for code in range(max(_ELEMENT_TYPES) + 1)
]
TYPE_NAMES: dict[np.dtype[Any], str] = {np.dtype(t): name for name, t in _ELEMENT_TYPES.values()}


@dataclass(frozen=True)
class TensorInfo:
    """An input, an output or a parameter.

    A dynamic extent is its symbol's name, or a formula such as "2*batch", or else None.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]

    @classmethod
    def of(cls, description: tuple[str, int, tuple[int | str | None, ...]]) -> Self:
        name, code, shape = description
        return cls(name, DTYPES[code], shape)

    def __str__(self) -> str:
        extents = ", ".join("?" if extent is None else str(extent) for extent in self.shape)
        return f"{self.name}: {self.dtype}[{extents}]"


@dataclass(frozen=True)
class Signature:
    """A function's name, inputs and outputs, and the inclusive bounds of each symbol."""

    name: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    bounds: Mapping[str, tuple[int, int]]

    @classmethod
    def of(cls, description: tuple[str, Any, Any, Any]) -> Self:
        name, inputs, outputs, symbols = description
        bounds = {symbol: (least, most) for symbol, least, most in symbols}
        return cls(name, (*map(TensorInfo.of, inputs),), (*map(TensorInfo.of, outputs),), bounds)

    def __str__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        return f"{self.name}({inputs}) -> ({outputs})"


@dataclass(frozen=True)
class Device:
    """A device of this machine, or one that a context has bound, which alone has a name."""

    name: str
    spec: str
    description: str
    memory_bytes: int
    software: bool

    @property
    def kind(self) -> str:
        return self.spec.partition(":")[0]
