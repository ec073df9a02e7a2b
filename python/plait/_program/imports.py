"""Calls from traced code to functions of other modules, and of Python."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait._errors import NotFoundError
from plait._module import Module, main_name

from . import dimensions
from .array import Array, converted, has_traced, of_value, operand, stored
from .definition import (
    Interface,
    Port,
    Spec,
    inputs_of,
    name_of,
    output_names,
    parameter_names,
    ports_of,
)
from .dimensions import MAX_EXTENT, Dim, Extent, Symbol
from .errors import located, refusal
from .scalars import ELEMENT_NAMES, equal, less
from .scope import Named, current, is_pinned, is_tracing, require
from .trees import Tree, flatten


@dataclass(frozen=True)
class Import:
    """Equal if they are the same function of the same provider."""

    provider: Any  # A Program, a Module or a HostFunction.
    name: str
    declaration: str


def _declaration(interface: Interface) -> str:
    """Dynamic extents are left open, since each side checks them at each call."""
    numbers = itertools.count()

    def lines(kind: str, ports: tuple[Port, ...]) -> str:
        text = ""
        for position, port in enumerate(ports):
            extents = [f"n{next(numbers)}" if isinstance(n, Dim) else str(n) for n in port.shape]
            text += (
                f"  %{kind}{position} = {kind} {ELEMENT_NAMES[port.dtype]}[{', '.join(extents)}]\n"
            )
        return text

    returned = ", ".join(f"%result{n}" for n in range(len(interface.outputs)))
    ports = lines("input", interface.inputs) + lines("result", interface.outputs)
    return f" {{\n{ports}  return {returned}\n}}\n"


def _argument(callee: str, port: Port, value: Any, values: dict[Symbol, Extent]) -> Array:
    """Checks it, and notes the callee's symbols that it defines."""
    x = operand(value)
    kinds = {"i": "iuf", "u": "iuf", "f": "f"} if x._weak else {}
    widens = (x.dtype.kind == "f") == (port.dtype.kind == "f") and np.can_cast(x.dtype, port.dtype)
    if x.ndim != len(port.shape) or not (widens or port.dtype.kind in kinds.get(x.dtype.kind, "")):
        wanted = f"{port.dtype}[{', '.join(map(str, port.shape))}]"
        raise located(TypeError, f"{callee} takes {port.name} as {wanted}, not {x!r}")
    for axis, (given, declared) in enumerate(zip(x.shape, port.shape, strict=True)):
        message = "{} takes {} with an extent of {} along axis {}, not {}"
        if (symbol := dimensions.symbol_of(declared)) is not None:
            declared = values.setdefault(symbol, given)
            fits = symbol.min == 0 or less(symbol.min - 1, given)
            fits = fits & (symbol.max == MAX_EXTENT or less(given, symbol.max + 1))
            span = f"{symbol.min}..{symbol.max}"
            require(fits, ValueError, message, callee, port.name, span, axis, x.shape)
        require(
            equal(given, declared), ValueError, message, callee, port.name, declared, axis, x.shape
        )
    return converted(x, port.dtype)


class Callee:
    """Traced code calls it as an import. With arrays, it runs at once."""

    name: str

    def __init__(self, provider: Any, interface: Interface) -> None:
        self._provider = provider
        self._interface = interface
        self.name = interface.name

    def _run(self, inputs: list[Any]) -> Any:
        results = self._provider.context[self.name](*inputs)
        count = len(self._interface.outputs)
        return self._interface.results.build([results] if count == 1 else results or ())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        inputs = self._interface.leaves_of(args, kwargs)
        if is_tracing() or has_traced(inputs):
            return self._record(inputs)
        if is_pinned():
            raise refusal(f"{self.name} is already placed; device() pins only inside traced code")
        return self._run(inputs)

    def _record(self, inputs: list[Any]) -> Any:
        scope, interface = current(), self._interface
        values: dict[Symbol, Extent] = {}
        pairs = zip(interface.inputs, inputs, strict=True)
        arguments = scope.spell_all([stored(_argument(self.name, *pair, values)) for pair in pairs])

        def extent_of(declared: Extent) -> Extent:
            if (symbol := dimensions.symbol_of(declared)) is not None and symbol not in values:
                values[symbol] = scope.new_dimension()
            if all(symbol in values for symbol in dimensions.symbols_in(declared)):
                return dimensions.substitute(declared, values)
            return scope.new_dimension()

        results = [
            scope.new_value(p.dtype, tuple(map(extent_of, p.shape))) for p in interface.outputs
        ]
        callee = Named(Import(self._provider or self, self.name, _declaration(interface)))
        scope.emit("call ", callee, f"({arguments})", pinned=True, results=results)
        return interface.results.build(map(of_value, results, (p.weak for p in interface.outputs)))

    def __repr__(self) -> str:
        def listed(ports: tuple[Port, ...]) -> str:
            return ", ".join(f"{p.name}: {p.dtype}[{', '.join(map(str, p.shape))}]" for p in ports)

        inputs, outputs = listed(self._interface.inputs), listed(self._interface.outputs)
        return f"<{type(self).__name__} {self.name}({inputs}) -> ({outputs})>"


def external(module: Module, name: str | None = None) -> Callee:
    """A function of a compiled module, for traced code to call. Default: its only one, or "main".

    It takes its inputs by position or name, and returns an array, or a tuple if there are several.
    """
    if not isinstance(module, Module):
        raise located(TypeError, f"expected a plait.Module, got {type(module).__name__}")
    if name is None:
        name = main_name(module.functions)
    if name not in module.functions:
        known = ", ".join(module.functions)
        raise located(NotFoundError, f"the module has no function {name!r}; it has: {known}")
    signature = module.functions[name]
    symbols = {
        text: dimensions.of_symbol(Symbol(text, least, min(most, MAX_EXTENT)))
        for text, (least, most) in signature.bounds.items()
    }

    def ports(infos: Any) -> tuple[Port, ...]:
        specs = [
            Spec([n if isinstance(n, int) else symbols.get(n) for n in info.shape], info.dtype)
            for info in infos
        ]
        return ports_of(specs, [info.name or "result" for info in infos])

    inputs, outputs = ports(signature.inputs), ports(signature.outputs)
    results = Tree() if len(outputs) == 1 else flatten(outputs)[1]
    parameters = tuple(port.name for port in inputs)
    return Callee(module, Interface(name, parameters, flatten(inputs)[1], inputs, results, outputs))


class HostFunction(Callee):
    """A Python function that a program calls as it runs, with NumPy arrays.

    `inputs` has a Spec for each argument, and `returns` is one for its result. They may be nested.
    A result's dimension that no input has takes the extent that comes.
    """

    def __init__(self, function: Callable[..., Any], *inputs: Any, returns: Any = None) -> None:
        parameters = parameter_names(function, len(inputs))
        arguments, taken = inputs_of(parameters, inputs)
        leaves, results = flatten(returns)
        given = ports_of(leaves, output_names(results), taken)
        super().__init__(
            None, Interface(name_of(function), parameters, arguments, taken, results, given)
        )
        self._function = function

    def _run(self, inputs: list[Any]) -> Any:
        return self._function(*self._interface.arguments.build(inputs))

    def _flat(self, *inputs: Any) -> tuple[Any, ...]:
        """As a context calls it."""
        returned = self._run(list(inputs))
        leaves = self._interface.results.leaves_of(returned) if self._interface.outputs else []
        if leaves is None:
            expected, got = self._interface.results, flatten(returned)[1]
            raise TypeError(f"{self.name} must return {expected}, not {got}")
        return tuple(leaves)
