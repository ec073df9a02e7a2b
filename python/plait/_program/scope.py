"""The function that is being traced, or a branch or a loop's body within it.

The current scope and the current pin are context variables, so each thread and task has its own.
Values and symbols are numbered through a whole trace, so a scope that captures one keeps its name.
Scopes hold text and never values, which leaves no cycles: dropping an object frees it at once.
"""

from __future__ import annotations

import hashlib
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from numpy.typing import NDArray

from . import dimensions, scalars
from .dimensions import MAX_INTEGER, Dim, Extent, Shape, Symbol
from .errors import located, refusal, user_line
from .scalars import ELEMENT_NAMES, Condition, DType, Expr, quote

_MOST_SPELLED_ELEMENTS = 16


@dataclass(frozen=True)
class Pin:
    device: int | str
    line: str
    lead: str = " on "  # What comes before the device's number.


@dataclass(frozen=True, eq=False)
class Data:
    """The elements of a constant, as they were when it was used."""

    array: NDArray[Any]
    digest: str

    @staticmethod
    def of(array: NDArray[Any]) -> Data:
        copy = array.astype(scalars.as_dtype(array.dtype), order="C", subok=False)
        digest = hashlib.sha256(f"{copy.dtype}{copy.shape}".encode())
        digest.update(copy.reshape(-1).data)
        return Data(copy, digest.hexdigest())

    def declaration(self) -> list[Piece]:
        extents = ", ".join(map(str, self.array.shape))
        head = f"constant {ELEMENT_NAMES[self.array.dtype]}[{extents}] "
        if self.array.size > _MOST_SPELLED_ELEMENTS:
            return [head, self]
        return [f"{head}[{', '.join(map(scalars.spell_number, self.array.ravel().tolist()))}]"]


@dataclass(frozen=True)
class Named:
    """A function or a global. The module that it ends up in chooses its name."""

    target: Any


# A module's text is made of these.
Piece: TypeAlias = str | Pin | Data | Named


@dataclass(frozen=True, eq=False)
class Value:
    scope: Scope
    name: str
    dtype: DType
    shape: Shape
    line: str


@dataclass(eq=False)
class Subroutine:
    """A private function."""

    role: str
    body: list[Piece] = field(default_factory=list)


_scope: ContextVar[Scope | None] = ContextVar("plait_scope", default=None)
_pin: ContextVar[Pin | None] = ContextVar("plait_pin", default=None)


@contextmanager
def device(which: int | str, /) -> Iterator[None]:
    """Pins what this thread or task traces in the block to a logical device, by number or name.

    That includes calls of other modules. Plain NumPy is not affected.
    """
    if not isinstance(which, str) and (which := operator.index(which)) < 0:
        raise ValueError(f"devices are numbered from 0, so there is no device {which}")
    token = _pin.set(Pin(which, ""))
    try:
        yield
    finally:
        _pin.reset(token)


def is_pinned() -> bool:
    return _pin.get() is not None


def is_tracing() -> bool:
    scope = _scope.get()
    return scope is not None and scope.is_open


def current() -> Scope:
    scope = _scope.get()
    if scope is None or not scope.is_open:
        raise refusal(
            "a traced value is used where nothing is being traced: it has escaped from its"
            " function, or to another thread"
        )
    return scope


class Scope:
    def __init__(self, title: str, parent: Scope | None = None) -> None:
        self.title = title
        self.parent = parent
        self.is_open = False
        self._numbers: Iterator[int] = parent._numbers if parent else itertools.count()
        self._statements: list[Piece] = []
        self._inputs: list[str] = []
        self._constants: dict[str, str] = {}
        self._required: set[str] = set()
        self._symbols: dict[Symbol, None] = {}
        self._arguments: list[Symbol] = []
        # What it uses of the scopes around it.
        self.captured_values: dict[Value, None] = {}
        self.captured_symbols: dict[Symbol, None] = {}

    @contextmanager
    def entered(self) -> Iterator[Scope]:
        """A function starts unpinned, and a branch or a body with the pin around it."""
        self.is_open = True
        tokens = _scope.set(self), _pin.set(_pin.get() if self.parent else None)
        try:
            yield self
        finally:
            self.is_open = False
            _scope.reset(tokens[0])
            _pin.reset(tokens[1])

    def _chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def sees(self, extent: Extent) -> bool:
        return all(
            any(symbol in scope._symbols for scope in self._chain())
            for symbol in dimensions.symbols_in(extent)
        )

    def define(self, symbol: Symbol) -> None:
        if any(old.name == symbol.name and old != symbol for old in self._symbols):
            raise located(ValueError, f"dimension {symbol.name!r} is given different bounds")
        self._symbols[symbol] = None

    def new_dimension(self, least: int = 0, most: int = dimensions.MAX_EXTENT) -> Extent:
        least, most = max(least, -MAX_INTEGER), min(most, MAX_INTEGER)
        symbol = Symbol(f"_n{next(self._numbers)}", least, most, owner=self._numbers)
        self._symbols[symbol] = None
        return dimensions.of_symbol(symbol)

    def new_argument(self, least: int, most: int) -> Extent:
        dimension = self.new_dimension(least, most)
        self._arguments += dimensions.symbols_in(dimension)
        return dimension

    def new_value(self, dtype: DType, shape: Shape, name: str = "") -> Value:
        name = f"%{quote(name)}" if name else f"%{next(self._numbers)}"
        return Value(self, name, dtype, shape, user_line())

    def new_input(self, dtype: DType, shape: Shape, name: str = "") -> Value:
        value = self.new_value(dtype, shape, name)
        self._inputs.append(self._input_of(value))
        return value

    def _input_of(self, value: Value) -> str:
        return f"  {value.name} = input {self.type_of(value)}\n"

    def type_of(self, value: Value) -> str:
        return f"{ELEMENT_NAMES[value.dtype]}[{self.spell_all(value.shape)}]"

    def spell(self, item: Any) -> str:
        """The text of an expression, an extent or a tensor. Captures what it uses."""
        if isinstance(item, Expr):
            return scalars.spell(item, self.spell)
        if isinstance(item, Value):
            return self._use_value(item)
        if isinstance(item, Data):
            return self._use_constant(item)
        return dimensions.spell(item, self._use_symbol)

    def spell_all(self, items: Iterable[Any]) -> str:
        return ", ".join(map(self.spell, items))

    def _use_value(self, value: Value) -> str:
        if value.scope is not self:
            if value.scope not in self._chain():
                state = "another trace" if value.scope.is_open else "a trace that has ended"
                raise refusal(
                    f"the traced value from {value.line} belongs to {state}, that of"
                    f" {value.scope.title}; pass it as an argument, or return it"
                )
            self.captured_values[value] = None
        return value.name

    def _use_symbol(self, symbol: Symbol) -> str:
        if symbol not in self._symbols:
            if not self.sees(dimensions.of_symbol(symbol)):
                if symbol.owner is not None:
                    raise refusal("a dimension has escaped from the trace or the loop that made it")
                raise refusal(f"no input of {self.title} has the dimension {symbol.name}")
            self.captured_symbols[symbol] = None
        return quote(symbol.name)

    def _use_constant(self, data: Data) -> str:
        # Each scope has its own, since a weight that is passed to it could not be packed ahead.
        if data.digest not in self._constants:
            name = f"%{next(self._numbers)}"
            self._statements += [f"  {name} = ", *data.declaration(), "\n"]
            self._constants[data.digest] = name
        return self._constants[data.digest]

    def emit(self, *pieces: Piece, pinned: bool = False, results: Sequence[Value] = ()) -> None:
        """Adds a statement that comes from the user's line, and the results of a call."""
        line = user_line()
        pin = _pin.get() if pinned else None
        after = [f"  {value.name} = result {self.type_of(value)}\n" for value in results]
        place = [Pin(pin.device, line)] if pin else []
        self._statements += ["  ", *pieces, *place, f" from {quote(line)}\n", *after]

    def emit_bare(self, *pieces: Piece) -> None:
        self._statements += ["  ", *pieces, "\n"]

    def require(self, condition: Expr, message: str, details: Sequence[Dim]) -> None:
        text = self.spell(condition)
        if text not in self._required:
            self._required.add(text)
            words = [quote(f"{user_line()}: {message}"), *map(self.spell, details)]
            self.emit(f"require {text} else {', '.join(words)}")

    def body(
        self, returned: str, values: Iterable[Value] = (), symbols: Iterable[Symbol] = ()
    ) -> list[Piece]:
        """The function from its brace on. It also takes the captured `values` and `symbols`."""
        symbols = list(symbols)
        head = [" {\n", *map(declare_symbol, [*self._symbols, *symbols])]
        if arguments := [quote(symbol.name) for symbol in self._arguments + symbols]:
            head.append(f"  arguments {', '.join(arguments)}\n")
        inputs = [*self._inputs, *map(self._input_of, values)]
        return [*head, *inputs, *self._statements, f"  return {returned}\n}}\n"]


def declare_symbol(symbol: Symbol) -> str:
    typical = "" if symbol.typical is None else f" typical {symbol.typical}"
    return f"  symbol {quote(symbol.name)} in {symbol.min}..{symbol.max}{typical}\n"


def require(condition: Condition, kind: type[Exception], message: str, *details: Any) -> None:
    """Raises now if the condition on extents is false, or else has each call check it.

    Each {} of the message takes a detail. Extents and shapes among them show their run-time values.
    """
    if condition is True:
        return
    if condition is False:
        raise located(kind, message.format(*details))
    dynamic: list[Dim] = []

    def show(detail: Any) -> str:
        if isinstance(detail, tuple):
            return f"({', '.join(map(show, detail))}{',' * (len(detail) == 1)})"
        if isinstance(detail, Dim):
            dynamic.append(detail)
            return "{}"
        return str(detail)

    current().require(condition, message.format(*map(show, details)), dynamic)
