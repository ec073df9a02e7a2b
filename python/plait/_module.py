"""Modules, and the contexts that bind them to devices."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NoReturn

from plait import _native
from plait._conversion import tensor_of
from plait._errors import InvalidArgumentError, NotFoundError
from plait._flags import DeviceSpecs, specs_of
from plait._function import Function, Target, nanoseconds
from plait._host_function import HostFunction
from plait._parameters import Parameters, ParameterSource
from plait._state import State
from plait._types import (
    Device,
    Signature,
    TensorInfo,
    dtype_of,
    printable,
    signature_of,
    tensor_info_of,
)


def devices() -> list[Device]:
    """The devices of this machine."""
    return [Device(*device) for device in _native.query_machine()]


def main_name(functions: Mapping[str, Signature]) -> str:
    """The only one, or else "main"."""
    return next(iter(functions)) if len(functions) == 1 else "main"


_ParameterFiles = Parameters | ParameterSource | Sequence[Parameters | ParameterSource]


class Module:
    """Compiled functions, from plait.compile or plait.load.

    Calling it, or one of its functions as module["name"], uses a context of its own, on the devices
    that it was compiled for.

    functions, imports: the signatures of what it offers and of what it needs, by name.
    device_specs: its logical devices, as they were compiled.
    parameters: the scope and the description of each weight that a context must be given.
    """

    functions: Mapping[str, Signature]
    imports: Mapping[str, Signature]
    device_specs: tuple[str, ...]
    parameters: tuple[tuple[str, TensorInfo], ...]

    def __init__(self, handle: _native.Module, /) -> None:
        if not isinstance(handle, _native.Module):
            raise TypeError("a plait.Module comes from plait.compile or plait.load")
        self._handle = handle
        self._contexts: dict[None, Context] = {}
        self._main: Function | None = None
        functions, imports, specs, parameters, globals_ = handle.describe()
        # A context finds a function by its position here, so nobody may change it.
        self.functions = MappingProxyType({s.name: s for s in map(signature_of, functions)})
        self.imports = MappingProxyType({s.name: s for s in map(signature_of, imports)})
        self.device_specs = specs
        self.parameters = tuple((scope, tensor_info_of(info)) for scope, info in parameters)
        self._globals = [(name, dtype_of(code)) for name, code in globals_]

    @property
    def context(self) -> "Context":
        """Its own context, which is made when it is first needed."""
        if not self._contexts:
            # Threads that race agree on one, with no lock that a fork could find held.
            self._contexts.setdefault(None, Context(self))
        return self._contexts[None]

    @property
    def main(self) -> Function:
        """The only function, or else the one named "main"."""
        return self.context.main

    def __getitem__(self, name: str) -> Function:
        return self.context[name]

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        if self._main is None:
            self._main = self.main
        return self._main(*inputs, **named)

    def __contains__(self, name: object) -> bool:
        return name in self.functions

    def __iter__(self) -> Iterator[str]:
        return iter(self.functions)

    def __reduce__(self) -> tuple[Any, ...]:
        """The copy has the code and the weights, and makes a context of its own."""
        return load, (self._handle.contents(),)

    def __repr__(self) -> str:
        return f"<plait.Module {'; '.join(map(str, self.functions.values()))}>"


def load(source: str | os.PathLike[str] | bytes, *, verify_weights: bool = False) -> Module:
    """Loads a .plait file, or its contents. It holds native code: trust it as you would a library.

    verify_weights: also check the weights for damage, which reads them all.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        return Module(_native.load_module(b"", bytes(source), verify_weights, b"the module"))
    return load_as(os.fspath(source), Path(source), verify_weights)


def load_as(name: str, path: Path, verify_weights: bool = False) -> Module:
    """Errors call it `name`, since the path of a cached or temporary file means little."""
    path.stat()
    return Module(_native.load_module(os.fsencode(path), None, verify_weights, os.fsencode(name)))


class Context:
    """A module and what it imports, bound to devices, with its own state.

    device: a spec for each logical device, such as "cpu,threads=2", in a list or a dict as for
        plait.compile. Default: what was compiled.
    parameters: Parameters, a safetensors file or a dict of arrays, or a list of those.
    link: the modules that it imports from, each after those that it imports from itself.
    host_functions: Python functions of arrays, by the name of the import that each supplies.
    seed: for random operators.
    trace: record what the devices do, for write_trace.
    communicator: the MPI ranks that make the context together: "world", a communicator of mpi4py,
        or its MPI_Comm_c2f integer. Rank 0 makes the calls, and the others `serve` them.
    rank_timeout: the seconds for which a rank may give no sign of life. Default: 30.

    Call it as a Module is called. `state` has its globals.
    """

    state: State

    def __init__(
        self,
        module: Module,
        *,
        device: DeviceSpecs = None,
        parameters: _ParameterFiles | None = None,
        link: Module | Iterable[Module] | None = None,
        host_functions: Mapping[str, Callable[..., Any]] | None = None,
        seed: int = 0,
        trace: bool = False,
        communicator: Any = None,
        rank_timeout: float | None = None,
    ) -> None:
        modules = [*modules_in(link), *modules_in([module])]
        if parameters is None:
            parameters = ()
        elif isinstance(parameters, str) or not isinstance(parameters, Sequence):
            parameters = [parameters]
        files = [p if isinstance(p, Parameters) else Parameters(p) for p in parameters]
        hosts = _host_functions(modules, host_functions or {})
        self._handle = _native.Context(
            tuple(each._handle for each in modules),
            specs_of(device),
            tuple(file._handle for file in files),
            [(host.name, host.type_text, host) for host in hosts],
            operator.index(seed) % 2**64,
            bool(trace),
            (*_ranks_of(communicator), nanoseconds(rank_timeout)),
        )
        self._traces = trace
        self.state = State(self._handle, [each._globals for each in modules])
        # A later module's function hides an earlier one's of the same name.
        self._targets = {
            name: (Target(self._handle, position, index, hosts), signature)
            for position, each in enumerate(modules)
            for index, (name, signature) in enumerate(each.functions.items())
        }
        self._functions: dict[str, Function] = {}
        self._main_name = main_name(module.functions)

    @property
    def main(self) -> Function:
        """The module's only function, or else the one named "main"."""
        return self[self._main_name]

    def __getitem__(self, name: str) -> Function:
        """A function of the module, or of one that is linked."""
        if name not in self._functions:
            if name not in self._targets:
                known = ", ".join(self._targets)
                raise NotFoundError(f"there is no function {name!r}; there are: {known}")
            self._functions[name] = Function(*self._targets[name])
        return self._functions[name]

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        return (self._functions.get(self._main_name) or self.main)(*inputs, **named)

    @property
    def rank(self) -> int:
        """This process's among those that made the context, or 0 if it is alone."""
        return self._handle.rank()

    def serve(self) -> None:
        """On the other ranks: does their part of rank 0's calls, until its context is gone."""
        self._handle.serve()

    def __contains__(self, name: object) -> bool:
        return name in self._targets

    def __iter__(self) -> Iterator[str]:
        return iter(self._targets)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a context cannot be pickled; pickle its plait.Module, and make another")

    def __repr__(self) -> str:
        return f"<plait.Context of {printable(', '.join(self._targets))}>"

    def tensor(self, value: Any, device: int = 0) -> _native.Tensor:
        """A copy of an array or a tensor on a logical device, where calls read it in place."""
        if not hasattr(device, "__index__"):
            known = ", ".join(f"{n} ({each.spec})" for n, each in enumerate(self.devices))
            raise TypeError(
                f"device must be the number of a logical device: {known}; got {device!r}"
            )
        if device < 0:
            raise InvalidArgumentError(f"devices are numbered from 0, so there is no {device}")
        source = tensor_of(self._handle, value, None, "the value")
        return self._handle.copy_to_device(device, source)

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes what has run since the last one was written, as JSON that Perfetto reads."""
        if not self._traces:
            raise InvalidArgumentError("only a context that is made with trace=True has a trace")
        self._handle.write_trace(os.fsencode(path))

    @property
    def devices(self) -> list[Device]:
        """What each logical device was bound to."""
        return [Device(*device) for device in self._handle.devices()]

    @property
    def peak_bytes(self) -> list[int]:
        """The most memory that each logical device has had in use."""
        return [self._handle.peak_bytes(index) for index in range(len(self.devices))]


def modules_in(link: Module | Iterable[Module] | None) -> list[Module]:
    given = [] if link is None else [link] if isinstance(link, Module) else [*link]
    for each in given:
        if not isinstance(each, Module):
            raise TypeError(f"expected a plait.Module, got {type(each).__name__}")
    return given


def _ranks_of(communicator: Any) -> tuple[int, int]:
    """A plait_ranks, and the communicator's integer."""
    if communicator is None:
        return 0, 0
    if isinstance(communicator, str) and communicator == "world":
        return 2, 0
    number = communicator.py2f() if hasattr(communicator, "py2f") else communicator
    if isinstance(number, bool) or not hasattr(number, "__index__"):
        raise TypeError(f'expected "world", a communicator or its integer, got {communicator!r}')
    return 1, operator.index(number)


def _host_functions(
    modules: list[Module], functions: Mapping[str, Callable[..., Any]]
) -> tuple[HostFunction, ...]:
    if not isinstance(functions, Mapping):
        raise TypeError(f"host_functions must be a dict by name, not {type(functions).__name__}")
    imports = {name: each for module in modules for name, each in module.imports.items()}
    for name in functions:
        if name not in imports:
            known = ", ".join(imports) or "none"
            raise NotFoundError(f"nothing imports {name!r}; the imports are: {known}")
    return tuple(HostFunction(imports[name], function) for name, function in functions.items())
