"""Traced functions as modules: compiling them, and linking them to those that they call."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from plait._compile import compile
from plait._errors import NotFoundError
from plait._flags import specs_of
from plait._module import Context, Module, modules_in

from .control import State
from .definition import Definition, define, name_of, parameter_names
from .errors import located, refusal
from .imports import Callee, HostFunction, Import
from .source import Source, unused_name


class Function(Callee):
    """A traced function, from `trace` or from indexing its `program`.

    Called with arrays, it is compiled if need be, and run. Called by traced code, it stays in its
    own module, which is linked to the caller's.
    """

    program: Program

    def __init__(self, program: Program, definition: Definition) -> None:
        super().__init__(program, definition.interface)
        self.program = program
        self._definition = definition


def _parse(spec: str) -> tuple[str, list[str], list[str]]:
    """A device's name, kinds and keys."""
    head, *keys = spec.split(",")
    name, _, kinds = head.rpartition("=")
    return name, [kind.partition(":")[0] for kind in kinds.split("+")], keys


def _stand_in(specs: Sequence[str]) -> str:
    """A device that is the first of these, with code for them all."""
    parsed = list(map(_parse, specs))
    kinds = "+".join(sorted({kind for _, kinds, _ in parsed for kind in kinds}))
    archs = [key for _, _, keys in parsed for key in keys if key.startswith("arch=")]
    return ",".join([f"{parsed[0][0]}={kinds}".lstrip("="), *archs[:1]])


class Program:
    """A module of traced functions, which share its constants and its state.

    options: as for plait.compile, such as device=["cpu", "vulkan"]. Without `device`, there is a
    CPU for each number up to the highest that is pinned; with no pins either, a program that
    another calls is compiled for that one's devices.

    It never changes, and keeps alive what it calls. Any thread may use it.
    """

    def __init__(self, *functions: Function | Definition, **options: Any) -> None:
        definitions = [f._definition if isinstance(f, Function) else f for f in functions]
        if not definitions or not all(isinstance(each, Definition) for each in definitions):
            raise located(TypeError, "a Program takes one or more functions from trace")
        self._definitions = {each.interface.name: each for each in definitions}
        if len(self._definitions) != len(definitions):
            names = ", ".join(each.interface.name for each in definitions)
            raise located(ValueError, f"functions need different names, not {names}; pass name=")
        self._source = Source(list(self._definitions.values()))
        self._devices = specs_of(options.pop("device", None))
        self._options = options
        if not self._devices and self._source.pins:
            numbers = [pin for pin in self._source.pins if isinstance(pin, int)]
            self._devices = ["cpu"] * (max(numbers, default=0) + 1)
        self._lock = threading.RLock()
        self._modules: dict[tuple[Any, ...], Module] = {}
        self._context: Context | None = None

    def __getitem__(self, name: str) -> Function:
        if name not in self._definitions:
            raise NotFoundError(
                f"there is no function {name!r}; there are: {', '.join(self._definitions)}"
            )
        return Function(self, self._definitions[name])

    def __contains__(self, name: object) -> bool:
        return name in self._definitions

    def __iter__(self) -> Iterator[str]:
        return iter(self._definitions)

    def __repr__(self) -> str:
        return f"<Program of {', '.join(self._definitions)}>"

    def _has_state(self) -> bool:
        """Whether it, or a traced program that it calls, uses a State."""
        return bool(_Linker(self).states)

    def _pinned_devices(self) -> dict[int | str, int]:
        names = [_parse(spec)[0] or f"device{n}" for n, spec in enumerate(self._devices)]
        for pin, line in self._source.pins.items():
            if isinstance(pin, str) and pin not in names:
                raise ValueError(
                    f"{line}: there is no device {pin!r}; there are: {', '.join(names)}"
                )
        return {pin: names.index(pin) if isinstance(pin, str) else pin for pin in self._source.pins}

    def text(self) -> str:
        """Its IR. Large constants are named as parts of a file that exists only while compiling."""
        return self._source.text(_Linker(self).links_of(self), self._pinned_devices())

    def _compile(self, links: dict[Import, str], devices: list[str], **more: Any) -> Module:
        with tempfile.TemporaryDirectory(prefix="plait-") as folder:
            path = Path(folder, "program.pir")
            path.write_bytes(self._source.text(links, self._pinned_devices()).encode())
            self._source.write_constants(path.parent)
            return compile(path, device=devices, **self._options | more)

    def _module(self, links: dict[Import, str], devices: list[str]) -> Module:
        key = (*links.values(), None, *devices)
        with self._lock:
            if key not in self._modules:
                self._modules[key] = self._compile(links, devices)
            return self._modules[key]

    def compile(self) -> list[Module]:
        """The modules that it needs, each after those that it calls, and so its own last."""
        return _Linker(self).modules()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes its own module as a .plait file, with its constants."""
        self._compile(_Linker(self).links_of(self), self._devices or ["cpu"], output=path)

    def new_context(self, **options: Any) -> Context:
        """Links it, with state of its own. The options are those of plait.Context."""
        linker = _Linker(self, modules_in(options.pop("link", None)))
        *dependencies, own = linker.modules()
        hosts = {name: host._flat for host, name in linker.hosts.items()}
        hosts |= options.pop("host_functions", None) or {}
        return Context(own, link=dependencies, host_functions=hosts, **options)

    @property
    def context(self) -> Context:
        """The one that its functions run in, which is made when it is first needed."""
        with self._lock:
            if self._context is None:
                self._context = self.new_context()
            return self._context


class _Linker:
    """Orders a program and all that it calls, and names each import so that it has one provider."""

    def __init__(self, root: Program, others: Sequence[Module] = ()) -> None:
        self._order: dict[Program | Module, None] = dict.fromkeys(others)
        self._callers: dict[Program | Module, list[Program]] = {}
        hosts: dict[HostFunction, None] = {}
        pending = [(root, iter(root._source.imports))]
        while pending:
            caller, imports = pending[-1]
            if (call := next(imports, None)) is None:
                self._order[pending.pop()[0]] = None
            elif isinstance(call.provider, HostFunction):
                hosts[call.provider] = None
            else:
                self._callers.setdefault(call.provider, []).append(caller)
                if isinstance(call.provider, Module):
                    self._order[call.provider] = None
                elif call.provider not in self._order:
                    pending.append((call.provider, iter(call.provider._source.imports)))

        self._providers: dict[str, list[Program | Module]] = {}
        for each in self._order:
            for name in each.functions if isinstance(each, Module) else each._source.exports:
                self._providers.setdefault(name, []).append(each)
        self.hosts: dict[HostFunction, str] = {}
        for host in hosts:
            self.hosts[host] = unused_name(host.name, {*self._providers, *self.hosts.values()})
        self.states = self._find_states()

    def _find_states(self) -> dict[State, Program]:
        owners: dict[State, Program] = {}
        for program in (each for each in self._order if isinstance(each, Program)):
            for state in program._source.states:
                if owners.setdefault(state, program) is not program:
                    raise refusal(
                        f"{state.name} is used by both {owners[state]} and {program}, but a State"
                        " belongs to one module; put those functions in one Program"
                    )
        return owners

    def links_of(self, program: Program) -> dict[Import, str]:
        order = list(self._order)
        visible = set(order[: order.index(program) + 1])

        def name(call: Import) -> str:
            if isinstance(call.provider, HostFunction):
                return self.hosts[call.provider]
            rivals = [each for each in self._providers[call.name] if each in visible]
            return (
                call.name if len(rivals) == 1 else f"{call.name}@{rivals.index(call.provider) + 1}"
            )

        return {call: name(call) for call in program._source.imports}

    def modules(self) -> list[Module]:
        devices: dict[Program | Module, list[str]] = {}
        for each in reversed(self._order):
            if isinstance(each, Program):
                theirs = [
                    spec for caller in self._callers.get(each, ()) for spec in devices[caller]
                ]
                devices[each] = each._devices or [_stand_in(theirs or ["cpu"])]
        return [
            each._module(self.links_of(each), devices[each]) if isinstance(each, Program) else each
            for each in self._order
        ]


def trace(
    function: Callable[..., Any], /, *examples: Any, name: str | None = None, **options: Any
) -> Function:
    """Runs `function` once on traced arrays, and gives what it did, in a new Program.

    examples: for each argument, a Spec, an array or a Python number, or tuples, lists and dicts of
        those. Only shapes and types count. None and strings are passed as they are.
    options: as for Program.
    """
    if not callable(function):
        raise located(TypeError, f"trace takes a function and then its examples, not {function!r}")
    name = name or name_of(function)
    definition = define(function, examples, name, parameter_names(function, len(examples)))
    return Program(definition, **options)[name]


def traced(*examples: Any, **options: Any) -> Callable[[Callable[..., Any]], Function]:
    """`trace` as a decorator."""
    if any(map(callable, examples)):
        raise located(TypeError, "traced takes an example of each argument: @traced(Spec(3))")
    return lambda function: trace(function, *examples, **options)
