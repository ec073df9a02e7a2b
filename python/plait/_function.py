"""Functions of a context, and what they return."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from plait import _native
from plait._conversion import dense_array
from plait._errors import InputTypeError, InvalidArgumentError
from plait._types import Signature


class Results(tuple[Any, ...]):
    """The results of a function that has several. Each also goes by its name: as an index, or as
    an attribute."""

    __slots__ = ()
    names: ClassVar[tuple[str, ...]] = ()

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, str):
            return super().__getitem__(index)
        if index not in self.names:
            raise KeyError(f"there is no output {index!r}; there are {', '.join(self.names)}")
        return super().__getitem__(self.names.index(index))

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return _results, (self.names, tuple(self))


@functools.lru_cache(maxsize=256)
def _results_type(names: tuple[str, ...]) -> type[Results]:
    return type("Results", (Results,), {"__slots__": (), "names": names})


def _results(names: tuple[str, ...], values: tuple[Any, ...]) -> Results:
    return _results_type(names)(values)


def nanoseconds(timeout: float | None) -> int:
    """A timeout in seconds as the C API takes it."""
    if timeout is None or timeout >= 2**63 / 1e9:
        return 0
    if not timeout > 0:
        raise InvalidArgumentError(f"a timeout is a positive number of seconds, not {timeout}")
    return math.ceil(timeout * 1e9)


@dataclass(frozen=True)
class Target:
    """What a function needs of its context. Holding the Context itself would make a cycle, and
    leave its threads and memory to the garbage collector."""

    context: _native.Context
    module: _native.Module
    index: int
    host_functions: tuple[Any, ...]  # The extension only borrows them.


class Function(_native.Function):
    """A function in a context. Call it with inputs by position, by name, or in one dict.

    It returns an array, or Results if there are several. Any thread may call it.
    """

    def __init__(
        self,
        target: Target,
        signature: Signature,
        timeout: float | None = None,
        keep_on_device: bool = False,
    ) -> None:
        self._target = target
        self._names = tuple(info.name for info in signature.inputs)
        self.signature = signature
        self.timeout = timeout
        self.keep_on_device = keep_on_device
        super().__init__(
            target.context,
            target.module,
            target.index,
            self._names,
            _results_type(tuple(info.name for info in signature.outputs)),
            nanoseconds(timeout),
            bool(keep_on_device),
        )

    def options(
        self, *, timeout: float | None = None, keep_on_device: bool | None = None
    ) -> "Function":
        """The same function, called in another way. What is not given stays as it is.

        timeout: seconds after which a call raises DeadlineExceededError.
        keep_on_device: results are Tensors, which are not copied to the host.
        """
        return Function(
            self._target,
            self.signature,
            self.timeout if timeout is None else timeout,
            self.keep_on_device if keep_on_device is None else keep_on_device,
        )

    def __repr__(self) -> str:
        return f"<plait.Function {self.signature}>"

    def _arrange(
        self, positional: tuple[Any, ...] | None, named: Mapping[str, Any] | None
    ) -> list[Any]:
        positional, named = positional or (), named or {}
        if len(positional) == 1 and isinstance(positional[0], Mapping) and not named:
            positional, named = (), positional[0]
        given, rest = self._names[: len(positional)], self._names[len(positional) :]
        faults = []
        if len(positional) > len(self._names):
            faults.append(f"got {len(positional)} inputs")
        faults += [f"got {name!r} twice" for name in named if name in given]
        faults += [f"has no input {name!r}" for name in named if name not in self._names]
        faults += [f"is missing {name!r}" for name in rest if name not in named]
        if faults:
            inputs = ", ".join(self._names)
            raise InputTypeError(f"{self.signature.name}({inputs}) {', and '.join(faults)}")
        return [*positional, *(named[name] for name in rest)]

    def _convert(self, index: int, value: Any) -> Any:
        if isinstance(value, Mapping) and len(self._names) == 1:
            (value,) = self._arrange((value,), None)
        if isinstance(value, _native.Tensor):
            return value
        info = self.signature.inputs[index]
        return dense_array(value, info.dtype, f'input {index} "{info.name}"')
