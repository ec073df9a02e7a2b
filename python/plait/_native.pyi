"""The extension, whose source is in python/native. Only Tensor is public."""

from collections.abc import Callable
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

version: str

@final
class Tensor:
    """A result that stays on the device that computed it."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def numpy(self) -> NDArray[Any]:
        """Its elements, which are copied only if the host cannot reach them."""

class Module:
    def describe(self) -> tuple[Any, Any, tuple[str, ...], Any]: ...

class Parameters: ...

class Context:
    def devices(self) -> list[tuple[str, str, str, int, bool]]: ...
    def peak_bytes(self, device: int, /) -> int: ...
    def reset_state(self) -> None: ...

class Function:
    def __init__(
        self,
        context: Context,
        module: Module,
        index: int,
        input_names: tuple[str, ...],
        results_type: type,
        timeout_ns: int,
        keep_on_device: bool,
        /,
    ) -> None: ...
    def __call__(self, /, *inputs: Any, **named: Any) -> Any: ...
    def _run(self, named: dict[str, Any], /) -> list[Any]: ...

def load_module(path: bytes, contents: bytes | None, verify_weights: bool, /) -> Module: ...
def load_parameters(path: bytes, contents: bytes | None, scope: str, /) -> Parameters: ...
def create_context(
    module: Module,
    devices: list[str],
    parameters: list[Parameters],
    dependencies: list[Module],
    host_functions: list[tuple[str, str, Callable[..., Any]]],
    seed: int,
    /,
) -> Context: ...
def query_machine() -> list[tuple[str, str, str, int, bool]]: ...
