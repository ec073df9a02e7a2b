"""The globals of a context."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _native
from plait._conversion import tensor_of


class State(Mapping[str, NDArray[Any]]):
    """A context's globals by name. Reading and assigning copy, after the calls that are in line.

    It comes from Context.state.
    """

    def __init__(
        self, context: _native.Context, modules: Sequence[Sequence[tuple[str, np.dtype[Any]]]]
    ) -> None:
        self._context = context
        self._globals = {
            name: (module, index, dtype)
            for module, declared in enumerate(modules)
            for index, (name, dtype) in enumerate(declared)
        }

    def __len__(self) -> int:
        return len(self._globals)

    def __iter__(self) -> Iterator[str]:
        return iter(self._globals)

    def __contains__(self, name: object) -> bool:
        return name in self._globals

    def __getitem__(self, name: str) -> NDArray[Any]:
        module, index, _ = self._find(name)
        return self._context.read_state(module, index).numpy()

    def __setitem__(self, name: str, value: Any) -> None:
        module, index, dtype = self._find(name)
        tensor = tensor_of(self._context, value, dtype, f'global "{name}"')
        self._context.write_state(module, index, tensor)

    def reset(self) -> None:
        """Gives them their initial values, which also makes good a loss by a failed call."""
        self._context.reset_state()

    def _find(self, name: str) -> tuple[int, int, np.dtype[Any]]:
        if name not in self._globals:
            raise KeyError(f"there is no global {name!r}; there are: {', '.join(self) or 'none'}")
        return self._globals[name]
