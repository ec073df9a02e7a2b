"""Nested tuples, lists and dicts, as a list of leaves and the structure that held them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Tree:
    """A leaf has no kind. None and strings are part of the structure, as their own key."""

    kind: type | None = None
    keys: tuple[Any, ...] = ()
    children: tuple[Tree, ...] = ()

    def build(self, leaves: Iterable[Any]) -> Any:
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(leaves)
        if not issubclass(self.kind, tuple | list | dict):
            return self.keys[0]
        items = [child._build(leaves) for child in self.children]
        if self.kind is dict:
            return dict(zip(self.keys, items, strict=True))
        return self.kind(*items) if hasattr(self.kind, "_fields") else self.kind(items)

    def names(self, root: str) -> list[str]:
        """One for each leaf, such as "layers.0.bias"."""
        if self.kind is None:
            return [root]
        paths = [f"{root}.{key}" if root else str(key) for key in self.keys]
        return [
            n for path, child in zip(paths, self.children, strict=False) for n in child.names(path)
        ]

    def leaves_of(self, value: Any) -> list[Any] | None:
        """Those of a value with this structure, or None. Lists pass for tuples."""
        if self.kind is None:
            return [value]
        if not issubclass(self.kind, tuple | list | dict):
            return [] if isinstance(value, self.kind) and value == self.keys[0] else None
        if self.kind is dict:
            if not isinstance(value, dict) or value.keys() != set(self.keys):
                return None
            value = [value[key] for key in self.keys]
        if not isinstance(value, tuple | list) or len(value) != len(self.children):
            return None
        leaves = []
        for child, item in zip(self.children, value, strict=True):
            if (found := child.leaves_of(item)) is None:
                return None
            leaves += found
        return leaves

    def __str__(self) -> str:
        return repr(self.build(iter(lambda: ..., None))).replace("Ellipsis", "array")


def flatten(value: Any) -> tuple[list[Any], Tree]:
    leaves: list[Any] = []
    return leaves, _visit(value, leaves)


def _visit(value: Any, leaves: list[Any]) -> Tree:
    if value is None or isinstance(value, str):
        return Tree(type(value), (value,))
    if isinstance(value, dict):
        return Tree(dict, tuple(value), tuple(_visit(item, leaves) for item in value.values()))
    if isinstance(value, tuple | list):
        keys = getattr(value, "_fields", range(len(value)))
        return Tree(type(value), tuple(keys), tuple(_visit(item, leaves) for item in value))
    leaves.append(value)
    return Tree()
