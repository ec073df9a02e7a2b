"""The text of a module, and the file that holds its large constants."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .control import State
from .definition import Definition
from .imports import Import
from .scalars import quote
from .scope import Data, Named, Piece, Pin, Subroutine

CONSTANTS_FILE = "constants.bin"
_ALIGNMENT = 64


def unused_name(stem: str, taken: Any) -> str:
    name, number = stem, 1
    while name in taken:
        name = f"{stem}.{(number := number + 1)}"
    return name


class Source:
    """Functions, with all that they refer to."""

    def __init__(self, definitions: Sequence[Definition]) -> None:
        self.exports = [definition.interface.name for definition in definitions]
        self.imports: dict[Import, None] = {}
        self.states: dict[State, str] = {}
        self.pins: dict[int | str, str] = {}  # With a line that has each.
        self._subroutines: dict[Subroutine, str] = {}
        self._constants: dict[str, tuple[int, Data]] = {}
        self._size = 0
        self._pieces: list[Piece] = []
        for name, definition in zip(self.exports, definitions, strict=True):
            self._add([f"function {quote(name)}", *definition.body], name)

    def _add(self, pieces: list[Piece], owner: str) -> None:
        self._pieces += pieces
        for piece in pieces:
            if isinstance(piece, Pin):
                self.pins.setdefault(piece.device, piece.line)
            elif isinstance(piece, Data) and piece.digest not in self._constants:
                self._constants[piece.digest] = self._size, piece
                self._size += -(-piece.array.nbytes // _ALIGNMENT) * _ALIGNMENT
            elif isinstance(piece, Named):
                self._declare(piece, owner)

    def _declare(self, named: Named, owner: str) -> None:
        target = named.target
        if isinstance(target, Import) and target not in self.imports:
            self.imports[target] = None
            self._add(["imported function ", named, target.declaration], owner)
        elif isinstance(target, State) and target not in self.states:
            self.states[target] = unused_name(target.name, self.states.values())
            self._add(["global ", named, " = ", *target._initial.declaration(), "\n"], owner)
        elif isinstance(target, Subroutine) and target not in self._subroutines:
            self._subroutines[target] = f"{owner}:{target.role}{len(self._subroutines)}"
            self._add(["private function ", named, *target.body], owner)

    def text(self, links: Mapping[Import, str], devices: Mapping[int | str, int]) -> str:
        """`links` names each import, and `devices` numbers each pin."""
        return "".join(self._spell({**links, **self.states, **self._subroutines}, devices))

    def _spell(self, names: Mapping[Any, str], devices: Mapping[int | str, int]) -> Iterator[str]:
        for piece in self._pieces:
            if isinstance(piece, str):
                yield piece
            elif isinstance(piece, Pin):
                yield f"{piece.lead}{devices[piece.device]}"
            elif isinstance(piece, Data):
                yield f"file {quote(CONSTANTS_FILE)} at {self._constants[piece.digest][0]}"
            else:
                yield quote(names[piece.target])

    def write_constants(self, folder: Path) -> None:
        if not self._constants:
            return
        with (folder / CONSTANTS_FILE).open("wb") as file:
            for offset, data in self._constants.values():
                file.seek(offset)
                file.write(data.array.data)
