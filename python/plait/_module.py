"""Modules, and the contexts that bind them to devices."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from plait import _native
from plait._errors import NotFoundError
from plait._function import Function, Target
from plait._host_function import HostFunction
from plait._parameters import Parameters, ParameterSource
from plait._types import Device, Signature, TensorInfo


def devices() -> list[Device]:
    """The devices of this machine."""
    return [Device(*device) for device in _native.query_machine()]


def _main_name(functions: Mapping[str, Signature]) -> str:
    return next(iter(functions)) if len(functions) == 1 else "main"


class Module:
    """Compiled functions, from plait.compile or plait.load.

    Calling it, or one of its functions as module["name"], uses a context of its own, on the devices
    that it was compiled for.
    """

    def __init__(self, handle: _native.Module) -> None:
        self._handle = handle
        self._lock = threading.Lock()
        self._context: Context | None = None
        functions, imports, specs, parameters = handle.describe()
        self.functions = {s.name: s for s in map(Signature.of, functions)}
        self.imports = {s.name: s for s in map(Signature.of, imports)}
        self.device_specs: tuple[str, ...] = specs
        self.parameters = [(scope, TensorInfo.of(info)) for scope, info in parameters]

    @property
    def context(self) -> "Context":
        """Its own context, which is made when it is first needed."""
        with self._lock:
            if self._context is None:
                self._context = Context(self)
            return self._context

    @functools.cached_property
    def main(self) -> Function:
        """The only function, or else the one named "main"."""
        return self.context.main

    def __getitem__(self, name: str) -> Function:
        return self.context[name]

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        return self.main(*inputs, **named)

    def __repr__(self) -> str:
        return f"<plait.Module {'; '.join(map(str, self.functions.values()))}>"


def load(source: str | os.PathLike[str] | bytes, *, verify_weights: bool = False) -> Module:
    """Loads a .plait file, or its contents. It holds native code: trust it as you would a library.

    verify_weights: also check the weights for damage, which reads them all.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        return Module(_native.load_module(b"the module", bytes(source), verify_weights))
    Path(source).stat()
    return Module(_native.load_module(os.fsencode(source), None, verify_weights))


class Context:
    """A module and what it imports, bound to devices, with its own state.

    device: a spec for each logical device, such as "cpu,threads=2". Default: what was compiled.
    parameters: Parameters, a safetensors file or a dict of arrays, or a list of those.
    link: the modules that it imports from, each after those that it imports from itself.
    host_functions: Python functions of arrays, by the name of the import that each supplies.
    seed: for random operators.
    """

    def __init__(
        self,
        module: Module,
        *,
        device: str | Sequence[str] = (),
        parameters: Parameters | ParameterSource | Sequence[Parameters | ParameterSource] = (),
        link: Iterable[Module] = (),
        host_functions: Mapping[str, Callable[..., Any]] | None = None,
        seed: int = 0,
    ) -> None:
        modules = [*link, module]
        for each in modules:
            if not isinstance(each, Module):
                raise TypeError(f"expected a plait.Module, got {type(each).__name__}")
        if isinstance(parameters, str) or not isinstance(parameters, Sequence):
            parameters = [parameters]
        files = [p if isinstance(p, Parameters) else Parameters(p) for p in parameters]
        hosts = _host_functions(modules, host_functions or {})
        self._handle = _native.create_context(
            module._handle,
            [device] if isinstance(device, str) else list(device),
            [file._handle for file in files],
            [each._handle for each in modules[:-1]],
            [(host.name, host.type_text, host) for host in hosts],
            seed % 2**64,
        )
        # A later module's function hides an earlier one's of the same name.
        self._targets = {
            name: (Target(self._handle, each._handle, index, hosts), signature)
            for each in modules
            for index, (name, signature) in enumerate(each.functions.items())
        }
        self._functions: dict[str, Function] = {}
        self._main_name = _main_name(module.functions)

    @functools.cached_property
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
        return self.main(*inputs, **named)

    @property
    def devices(self) -> list[Device]:
        """What each logical device was bound to."""
        return [Device(*device) for device in self._handle.devices()]

    @property
    def peak_bytes(self) -> list[int]:
        """The most memory that each logical device has had in use."""
        return [self._handle.peak_bytes(index) for index in range(len(self.devices))]

    def reset_state(self) -> None:
        """Gives the globals their initial values, after the calls that are using them."""
        self._handle.reset_state()


def _host_functions(
    modules: list[Module], functions: Mapping[str, Callable[..., Any]]
) -> tuple[HostFunction, ...]:
    imports = {name: each for module in modules for name, each in module.imports.items()}
    for name in functions:
        if name not in imports:
            known = ", ".join(imports) or "none"
            raise NotFoundError(f"nothing imports {name!r}; the imports are: {known}")
    return tuple(HostFunction(imports[name], function) for name, function in functions.items())
