"""Weights that are not in a module."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from plait import _native
from plait._conversion import dense_array
from plait._types import code_of, dtype_of, type_name

ParameterSource = str | os.PathLike[str] | Mapping[str, Any]

_SAFETENSORS_NAMES = {"i1": "BOOL", "f8E4M3FN": "F8_E4M3", "f8E5M2": "F8_E5M2"}


def _safetensors(tensors: Mapping[str, Any]) -> bytes:
    arrays = {}
    for name, value in tensors.items():
        array = np.asarray(value)
        dtype = dtype_of(code_of(array.dtype, f'parameter "{name}"'))
        arrays[name] = dense_array(array, dtype, f'parameter "{name}"')
    # With the widest first, each is aligned to its element, and so is read in place.
    arrays = dict(sorted(arrays.items(), key=lambda item: -item[1].itemsize))
    header, end = {}, 0
    for name, array in arrays.items():
        kind = type_name(array.dtype)
        header[name] = {
            "dtype": _SAFETENSORS_NAMES.get(kind, kind.replace("ui", "u").upper()),
            "shape": array.shape,
            "data_offsets": [end, end + array.nbytes],
        }
        end += array.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    contents = [array.reshape(-1).view(np.uint8).data for array in arrays.values()]
    return b"".join([len(text).to_bytes(8, "little"), text, *contents])


class Parameters:
    """A safetensors file, which is mapped, or a dict of arrays, which are copied.

    They supply the parameters that were compiled with this `scope`. Contexts that are given
    the same Parameters share their weights.
    """

    def __init__(self, source: ParameterSource, *, scope: str = "") -> None:
        if isinstance(source, Mapping):
            self._handle = _native.load_parameters(b"the dict", _safetensors(source), scope)
        elif not isinstance(source, str | bytes | os.PathLike):
            raise TypeError(f"expected a path or a dict of arrays, got {type(source).__name__}")
        else:
            os.stat(source)  # noqa: PTH116 (it raises the usual FileNotFoundError)
            self._handle = _native.load_parameters(os.fsencode(source), None, scope)
