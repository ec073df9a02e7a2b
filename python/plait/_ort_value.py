"""ONNX Runtime's OrtValue and IOBinding."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from plait._conversion import as_array
from plait._errors import InvalidArgumentError
from plait._native import Tensor
from plait._session_options import refuse
from plait._types import code_of, dtype_of

_ONNX_NAMES = {"float32": "float", "float64": "double"}


def type_text(dtype: np.dtype[Any]) -> str:
    return f"tensor({_ONNX_NAMES.get(dtype.name, dtype.name.replace('_', ''))})"


def _dtype(element_type: Any) -> np.dtype[Any]:
    """It is NumPy's type, or ONNX's number for it."""
    return dtype_of(element_type) if isinstance(element_type, int) else np.dtype(element_type)


class OrtValue:
    """A result stays on its device. Any other value is in host memory, whatever device it names.

    It comes from the two class methods, or from a run.
    """

    def __init__(self, value: NDArray[Any] | Tensor, device: str = "cpu", /) -> None:
        self._value = value
        self._device = device

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        return cls(numpy_obj if device_type == "cpu" else numpy_obj.copy(), device_type)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        return cls(np.zeros(shape, _dtype(element_type)), device_type)

    def numpy(self) -> NDArray[Any]:
        return np.asarray(self._value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return as_array(self.numpy(), dtype, copy)

    def shape(self) -> list[int]:
        return list(self._value.shape)

    def data_type(self) -> str:
        return type_text(self._value.dtype)

    def element_type(self) -> int:
        return code_of(self._value.dtype)

    def device_name(self) -> str:
        return self._device

    def is_tensor(self) -> bool:
        return True

    def has_value(self) -> bool:
        return True

    def data_ptr(self) -> int:
        if self._device != "cpu":
            refuse("data_ptr of a value on a GPU", "bind the OrtValue itself")
        return self.numpy().ctypes.data

    def update_inplace(self, array: NDArray[Any], /) -> None:
        if (array.shape, array.dtype) != (self._value.shape, self._value.dtype):
            raise InvalidArgumentError(
                f"expected {self._value.dtype}{self.shape()}, got {array.dtype}{list(array.shape)}"
            )
        if isinstance(self._value, Tensor):
            self._value = array.copy()
        else:
            self._value[...] = array


def _at_address(device: str, element_type: Any, shape: Sequence[int], address: int) -> OrtValue:
    if device != "cpu":
        refuse("binding a GPU's address", "pass the tensor to a plait.Function")
    dtype = _dtype(element_type)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(shape))


class IOBinding:
    """The inputs and outputs of InferenceSession.run_with_iobinding. It serves any session."""

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | str] = {}  # A value to fill, or a device.
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = OrtValue(arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._inputs[name] = _at_address(device_type, element_type, shape, buffer_ptr)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] = (),
        buffer_ptr: int | None = None,
    ) -> None:
        self._outputs[name] = (
            _at_address(device_type, element_type, shape, buffer_ptr) if buffer_ptr else device_type
        )

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """Runs block, so there is nothing to wait for."""

    synchronize_outputs = synchronize_inputs

    def _receive(self, results: Sequence[Tensor]) -> None:
        self._results = []
        for bound, result in zip(self._outputs.values(), results, strict=True):
            if isinstance(bound, str):
                bound = OrtValue(result.numpy() if bound == "cpu" else result, bound)
            else:
                bound.update_inplace(result.numpy())
            self._results.append(bound)
