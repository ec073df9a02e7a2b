"""Reads the little that the package needs of an ONNX file, without the package onnx.

It steps over weights, so its time does not depend on their size. Numbers are those of onnx.proto.
"""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# For each kind of message, its fields that can lead to a tensor's external data.
_PATHS_TO_TENSORS = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "function": {7: "node", 11: "attribute"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "entry"},
}


class Message:
    """A protobuf message. Reading one that is malformed raises ValueError."""

    def __init__(self, data: bytes | mmap.mmap, start: int = 0, end: int | None = None) -> None:
        self.data, self._start, self._end = data, start, len(data) if end is None else end

    def __bytes__(self) -> bytes:
        return self.data[self._start : self._end]

    def _varint(self, at: int) -> tuple[int, int]:
        value = 0
        for position in range(at, min(at + 10, self._end)):
            value |= (self.data[position] & 127) << 7 * (position - at)
            if self.data[position] < 128:
                return value, position + 1
        raise ValueError("a number does not end")

    def fields(self) -> Iterator[tuple[int, "int | Message"]]:
        """Each field's number and value, but for those of fixed width."""
        at = self._start
        while at < self._end:
            key, at = self._varint(at)
            if key & 7 in (1, 5):
                at += 8 if key & 7 == 1 else 4
                if at > self._end:
                    raise ValueError("a number is cut short")
                continue
            value, at = self._varint(at)
            if key & 7 == 0:
                yield key >> 3, value
            elif key & 7 == 2 and at + value <= self._end:
                yield key >> 3, Message(self.data, at, at + value)
                at += value
            else:
                raise ValueError("a field is malformed")

    # As in protobuf, a field of another wire type than is asked for counts as unknown.

    def numbers(self, number: int) -> list[int]:
        return [it for field, it in self.fields() if field == number and isinstance(it, int)]

    def children(self, number: int) -> list["Message"]:
        return [it for field, it in self.fields() if field == number and isinstance(it, Message)]

    def child(self, number: int) -> "Message":
        return (self.children(number) or [Message(b"")])[-1]

    def text(self, number: int) -> str:
        return bytes(self.child(number)).decode(errors="replace")


@contextmanager
def open_model(source: Path | bytes) -> Iterator[Message]:
    if isinstance(source, bytes):
        yield Message(source)
        return
    with source.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        yield Message(data)


def is_model(message: Message) -> bool:
    """Whether it is well formed to its end and has a graph, as no program's text is."""
    try:
        return bool(message.children(7))
    except ValueError:
        return False


def external_files(model: Message) -> set[bytes]:
    """The locations of its external data, which are relative to its folder."""
    locations = set()
    unread = [("model", model)]
    while unread:
        kind, message = unread.pop()
        if kind != "entry":
            paths = _PATHS_TO_TENSORS[kind]
            unread += [
                (paths[number], value)
                for number, value in message.fields()
                if number in paths and isinstance(value, Message)
            ]
        elif message.text(1) == "location":
            locations.add(bytes(message.child(2)))
    return locations


def declared_shapes(model: Message) -> dict[str, list[int | str | None]]:
    """Those of the graph's inputs and outputs, by name."""

    def extent(dimension: Message) -> int | str | None:
        values = [value for value in dimension.numbers(1) if value < 2**63]
        return values[-1] if values else dimension.text(2) or None

    graph = model.child(7)
    return {
        value.text(1): [*map(extent, value.child(2).child(1).child(2).children(1))]
        for value in graph.children(12) + graph.children(11)
    }


def overridable_initializers(model: Message) -> set[str]:
    """The names of the graph's inputs that have an initializer."""
    graph = model.child(7)
    inputs = {value.text(1) for value in graph.children(11)}
    return inputs.intersection(tensor.text(8) for tensor in graph.children(5))


def metadata(model: Message) -> dict[str, Any]:
    """Under the names that ONNX Runtime gives."""
    graph = model.child(7)
    return {
        "producer_name": model.text(2),
        "domain": model.text(4),
        "version": (model.numbers(5) or [2**63 - 1])[-1],
        "description": model.text(6),
        "graph_name": graph.text(2),
        "graph_description": graph.text(10),
        "custom_metadata_map": {entry.text(1): entry.text(2) for entry in model.children(14)},
    }
