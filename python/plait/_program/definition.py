"""Tracing a Python function into a function of the IR."""

from __future__ import annotations

import inspect
import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import dimensions
from .array import has_traced, of_value, operand, stored
from .dimensions import Dim, Extent, Shape
from .errors import located, refusal
from .scalars import DType, as_dtype, quote
from .scope import Piece, Scope
from .trees import Tree, flatten


class Spec:
    """The shape and type of an array: Spec(("batch", 3), np.float32).

    An extent is a number, a Dim, the name of one, or None for a dimension of its own.
    """

    shape: tuple[int | str | Dim | None, ...]
    dtype: DType

    def __init__(self, shape: Any, dtype: Any = np.float32) -> None:
        extents = shape if isinstance(shape, tuple | list) else (shape,)
        self.shape = tuple(
            x if isinstance(x, str | Dim | None) else operator.index(x) for x in extents
        )
        self.dtype = as_dtype(dtype)
        if any(isinstance(extent, int) and extent < 0 for extent in self.shape):
            raise located(ValueError, f"{self} has a negative extent; a name makes one dynamic")

    def __repr__(self) -> str:
        return f"Spec({self.shape}, np.{self.dtype})"


@dataclass(frozen=True, eq=False)
class Port:
    """An input or an output."""

    name: str
    dtype: DType
    shape: Shape
    weak: bool = False


@dataclass(frozen=True, eq=False)
class Interface:
    """What a caller needs to know of a function. Its arguments are one tuple."""

    name: str
    parameters: tuple[str, ...]
    arguments: Tree
    inputs: tuple[Port, ...]
    results: Tree
    outputs: tuple[Port, ...]

    def leaves_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        rest = self.parameters[len(args) :]
        if len(args) > len(self.parameters) or kwargs.keys() != set(rest):
            got = f"{len(args)} by position" + "".join(f", {name}" for name in kwargs)
            raise located(TypeError, f"{self.name} takes ({', '.join(self.parameters)}), got {got}")
        given = (*args, *(kwargs[name] for name in rest))
        if (leaves := self.arguments.leaves_of(given)) is None:
            raise located(TypeError, f"{self.name} takes {self.arguments}, got {flatten(given)[1]}")
        return leaves


@dataclass(frozen=True, eq=False)
class Definition:
    interface: Interface
    body: list[Piece]


def describe(example: Any, name: str) -> tuple[tuple[Any, ...], DType, bool]:
    """The shape and type of a Spec or an example, and whether it is a Python number."""
    if isinstance(example, Spec):
        return example.shape, example.dtype, False
    if has_traced(example):
        x = operand(example)
        return tuple(None if isinstance(n, Dim) else n for n in x.shape), x.dtype, x._weak
    array = np.asarray(example)
    if array.dtype == object:
        raise refusal(f"{name} must be an array, a number or a Spec, not {type(example).__name__}")
    return array.shape, as_dtype(array.dtype), type(example) in (int, float)


def ports_of(
    examples: Sequence[Any], names: Sequence[str], known: Sequence[Port] = ()
) -> tuple[Port, ...]:
    """A name stands for the Dim of that name among them, or among the `known` ones."""
    described = list(map(describe, examples, names))
    shapes = [*(port.shape for port in known), *(shape for shape, _, _ in described)]
    named = {str(x): x for shape in shapes for x in shape if isinstance(x, Dim)}

    def extent_of(given: Any, default: str) -> Extent:
        if not isinstance(given, str | None):
            return given  # type: ignore[no-any-return]
        name = default.lstrip("_") if given is None else given
        return named[name] if name in named else Dim(name)

    return tuple(
        Port(name, dtype, tuple(extent_of(x, f"{name}_{n}") for n, x in enumerate(shape)), weak)
        for name, (shape, dtype, weak) in zip(names, described, strict=True)
    )


def parameter_names(function: Callable[..., Any], count: int) -> tuple[str, ...]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    own = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    others = (name for n in itertools.count(len(own)) if (name := f"arg{n}") not in own)
    return tuple(itertools.islice(itertools.chain(own, others), count))


def inputs_of(parameters: Sequence[str], examples: Sequence[Any]) -> tuple[Tree, tuple[Port, ...]]:
    leaves, tree = flatten(tuple(examples))
    ports = ports_of(leaves, Tree(tuple, tuple(parameters), tree.children).names(""))
    for port in ports:
        for extent in port.shape:
            symbol = dimensions.symbol_of(extent)
            if isinstance(extent, Dim) and (symbol is None or symbol.owner is not None):
                raise refusal(f"{port.name} cannot have the extent {extent}; give that a name")
    return tree, ports


def output_names(results: Tree) -> list[str]:
    return results.names("" if any(isinstance(key, str) for key in results.keys) else "result")


def name_of(function: Callable[..., Any]) -> str:
    name = getattr(getattr(function, "func", function), "__name__", "")
    return name if name.isidentifier() else "main"


def define(
    function: Callable[..., Any], examples: Sequence[Any], name: str, parameters: tuple[str, ...]
) -> Definition:
    arguments, inputs = inputs_of(parameters, examples)
    with Scope(name).entered() as scope:
        for port in inputs:
            for extent in port.shape:
                for symbol in dimensions.symbols_in(extent):
                    scope.define(symbol)
        given = [of_value(scope.new_input(p.dtype, p.shape, p.name), p.weak) for p in inputs]
        leaves, results = flatten(function(*arguments.build(given)))
        names = output_names(results)
        for leaf, label in zip(leaves, names, strict=True):
            describe(leaf, f"what {name} returns as {label}")
        arrays = list(map(operand, leaves))
        returned = [
            f"{scope.spell(stored(x))} as {quote(n)}" for x, n in zip(arrays, names, strict=True)
        ]
    outputs = tuple(Port(n, x.dtype, x.shape, x._weak) for x, n in zip(arrays, names, strict=True))
    interface = Interface(name, parameters, arguments, inputs, results, outputs)
    return Definition(interface, scope.body(", ".join(returned)))
