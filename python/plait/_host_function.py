"""Python functions that supply a module's imports."""

from collections.abc import Callable
from typing import Any

from plait import _errors
from plait._conversion import dense_array
from plait._types import Signature, TensorInfo, type_name


def _type_text(tensors: tuple[TensorInfo, ...]) -> str:
    def text(info: TensorInfo) -> str:
        extents = [str(extent) if isinstance(extent, int) else "?" for extent in info.shape]
        return "x".join([*extents, type_name(info.dtype)])

    return f"({', '.join(map(text, tensors))})"


class HostFunction:
    """What the extension calls. It returns a list of arrays, or a message, and never raises."""

    def __init__(self, signature: Signature, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"the host function {signature.name!r} is not callable")
        self.name = signature.name
        self.type_text = f"{_type_text(signature.inputs)} -> {_type_text(signature.outputs)}"
        self._outputs = signature.outputs
        self._function = function

    def __call__(self, *inputs: Any) -> list[Any] | str:
        try:
            return self._arrays(self._function(*inputs))
        except BaseException as exception:
            return _errors.to_message(exception)

    def _arrays(self, returned: Any) -> list[Any]:
        count = len(self._outputs)
        if count == 0:
            return []
        results = returned if isinstance(returned, tuple if count == 1 else tuple | list) else None
        results = (returned,) if results is None else results
        if len(results) != count:
            raise _errors.InvalidArgumentError(
                f'host function "{self.name}": expected {count} results, got {len(results)}'
            )
        arrays = []
        for index, (result, info) in enumerate(zip(results, self._outputs, strict=True)):
            what = f'host function "{self.name}": result {index}'
            arrays.append(dense_array(result, info.dtype, what))
            if arrays[-1].ndim != len(info.shape):
                raise _errors.InvalidArgumentError(
                    f"{what}: expected rank {len(info.shape)}, got the shape {arrays[-1].shape}"
                )
        return arrays
