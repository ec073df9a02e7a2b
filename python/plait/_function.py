"""Functions of a context, and what they return."""

import functools
import math
import numbers
import operator
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

from plait import _futures, _native
from plait._conversion import destination_of, input_of
from plait._errors import InputTypeError, InvalidArgumentError
from plait._types import Signature, printable

_LONGEST_TIMEOUT = 100 * 365 * 24 * 3600


class Results(tuple[Any, ...]):
    """The results of a function that has several. Each also goes by its name: as an index, or as
    an attribute. `names` lists them."""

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
    members: dict[str, Any] = {"__slots__": (), "names": names}
    for name in {"count", "index"}.intersection(names):  # Or the tuple's methods would hide them.
        members[name] = property(operator.itemgetter(name))
    return type("Results", (Results,), members)


def _results(names: tuple[str, ...], values: tuple[Any, ...]) -> Results:
    return _results_type(names)(values)


def nanoseconds(timeout: float | None) -> int:
    """A timeout in seconds as the C API takes it, for which 0 asks for the default."""
    if timeout is None:
        return 0
    if not isinstance(timeout, numbers.Real) or not float(timeout) > 0:
        raise InvalidArgumentError(f"a timeout is a positive number of seconds, not {timeout!r}")
    return math.ceil(min(float(timeout), _LONGEST_TIMEOUT) * 1e9)


@dataclass(frozen=True)
class Target:
    """What a function needs of its context. Holding the Context itself would make a cycle, and
    leave its threads and memory to the garbage collector."""

    context: _native.Context
    module: int
    index: int
    host_functions: tuple[Any, ...]  # The extension only borrows them.


class Function(_native.Function):
    """A function in a context. Call it with inputs by position, by name, or in one dict.

    It returns an array, Results if there are several, or None. Any thread may call it. It comes
    from indexing a Module or a Context, or from their `main`.
    """

    signature: Signature

    def __init__(
        self,
        target: Target,
        signature: Signature,
        timeout: float | None = None,
        keep_on_device: bool = False,
        destinations: tuple[_native.Tensor | None, ...] = (),
    ) -> None:
        self._target = target
        self._names = tuple(info.name for info in signature.inputs)
        self._timeout = timeout
        self._keep_on_device = keep_on_device
        self._destinations = destinations
        self.signature = signature
        super().__init__(
            target.context,
            target.module,
            target.index,
            self._names,
            _results_type(tuple(info.name for info in signature.outputs)),
            0 if timeout == math.inf else nanoseconds(timeout),
            bool(keep_on_device),
            destinations,
        )

    def options(
        self, *, timeout: float | None = None, keep_on_device: bool | None = None, out: Any = None
    ) -> "Function":
        """The same function, called in another way. What is not given stays as it is.

        timeout: seconds after which a call raises DeadlineExceededError. math.inf is none.
        keep_on_device: results are Tensors, which are not copied to the host.
        out: where the results are written: an array or a tensor, or a dict of them by output.
        """
        return Function(
            self._target,
            self.signature,
            self._timeout if timeout is None else timeout,
            self._keep_on_device if keep_on_device is None else keep_on_device,
            self._destinations if out is None else self._destinations_of(out),
        )

    def submit(self, /, *inputs: Any, **named: Any) -> Future[Any]:
        """Starts a call, which cancelling the future cancels. It reads the inputs until it ends."""
        return _futures.submit(self._prepare(inputs, named), self._pack)

    async def call_async(self, /, *inputs: Any, **named: Any) -> Any:
        """A call for asyncio. Cancelling the task that awaits it cancels it."""
        import asyncio  # It is slow to import, and whoever comes here has done so.

        return await asyncio.wrap_future(self.submit(*inputs, **named))

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a function cannot be pickled, as it has a context; pickle its plait.Module"
        )

    def __repr__(self) -> str:
        return f"<plait.Function {self.signature}>"

    def _destinations_of(self, out: Any) -> tuple[_native.Tensor | None, ...]:
        outputs = self.signature.outputs
        names = [info.name for info in outputs]
        if not isinstance(out, Mapping):
            out = {names[0] if len(names) == 1 else None: out}
        if not set(out) <= set(names):
            raise InvalidArgumentError(f"out must be a dict with keys among: {', '.join(names)}")
        context = self._target.context
        return tuple(
            destination_of(context, out[info.name], info.dtype, f'out for "{info.name}"')
            if info.name in out and info.name not in names[:index]
            else None
            for index, info in enumerate(outputs)
        )

    # The extension calls these two for all but the common case.

    def _arrange(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        if not named and len(positional) == 1 and isinstance(positional[0], Mapping):
            return self._arrange((), positional[0])
        given, rest = self._names[: len(positional)], self._names[len(positional) :]
        faults = []
        if len(positional) > len(self._names):
            faults.append(f"got {len(positional)} inputs")
        faults += [f"got {name!r} twice" for name in named if name in given]
        faults += [f"has no input {name!r}" for name in named if name not in self._names]
        faults += [f"is missing {name!r}" for name in rest if name not in named]
        if faults:
            inputs = ", ".join(self._names)
            called = printable(f"{self.signature.name}({inputs})")
            raise InputTypeError(f"{called} {', and '.join(faults)}")
        return [*positional, *(named[name] for name in rest)]

    def _convert(self, index: int, value: Any) -> Any:
        if isinstance(value, Mapping) and len(self._names) == 1:
            (value,) = self._arrange((), value)
        info = self.signature.inputs[index]
        what = f'input {index} "{printable(info.name)}"'
        return input_of(self._target.context, value, info.dtype, what)
