"""jit, which traces a function anew for each set of shapes and types that it is called with."""

from __future__ import annotations

import functools
import inspect
import threading
import types
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, overload

from .array import has_traced
from .definition import define, describe, name_of
from .errors import refusal
from .modules import Function, Program
from .scope import is_tracing
from .trees import flatten

_MOST_VERSIONS = 64


class Jit:
    """Keeps the versions that were used last. In traced code it is the plain function."""

    def __init__(
        self, function: Callable[..., Any], static: Sequence[str], options: dict[str, Any]
    ) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._signature = inspect.signature(function)
        self._static = {static} if isinstance(static, str) else set(static)
        self._options = options
        self._lock = threading.Lock()
        self._versions: OrderedDict[Hashable, Function] = OrderedDict()
        if unknown := self._static - self._signature.parameters.keys():
            raise refusal(f"{name_of(function)} has no parameter {min(unknown)!r}")

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_tracing():
            return self._function(*args, **kwargs)
        given = self._signature.bind(*args, **kwargs).arguments
        fixed = {name: value for name, value in given.items() if name in self._static}
        free = {name: value for name, value in given.items() if name not in fixed}
        leaves, tree = flatten(free)
        if has_traced(leaves):
            return self._function(*args, **kwargs)
        what = f"an argument of {name_of(self._function)} that static= does not name"
        key = tree, *(describe(leaf, what) for leaf in leaves), *map(_identity, fixed.items())
        with self._lock:
            if (version := self._versions.get(key)) is not None:
                self._versions.move_to_end(key)
        if version is None:
            made = self._specialise(fixed, free)
            with self._lock:
                version = self._versions.setdefault(key, made)
                if len(self._versions) > _MOST_VERSIONS:
                    self._versions.popitem(last=False)
        return version(*free.values())

    def _specialise(self, fixed: dict[str, Any], free: dict[str, Any]) -> Function:
        def call(*values: Any) -> Any:
            given = fixed | dict(zip(free, values, strict=True))
            bound = inspect.BoundArguments(self._signature, OrderedDict(given))
            return self._function(*bound.args, **bound.kwargs)

        name = name_of(self._function)
        program = Program(define(call, list(free.values()), name, tuple(free)), **self._options)
        if program._has_state():
            raise refusal(f"{name} uses a State, which its versions could not share; use trace")
        return program[name]


def _identity(value: Any) -> Hashable:
    """1, 1.0 and True are equal, but trace differently, as do the two zeros."""
    if isinstance(value, tuple | list):
        return type(value), *map(_identity, value)
    if not isinstance(value, Hashable):
        raise refusal(f"a static argument must be hashable, which {type(value).__name__} is not")
    return type(value), repr(value) if isinstance(value, float) else value


@overload
def jit(function: Callable[..., Any], /, *, static: Sequence[str] = (), **options: Any) -> Jit: ...
@overload
def jit(*, static: Sequence[str] = (), **options: Any) -> Callable[[Callable[..., Any]], Jit]: ...
def jit(
    function: Callable[..., Any] | None = None, /, *, static: Sequence[str] = (), **options: Any
) -> Any:
    """Compiles a function when it is first called with some shapes and types. Also a decorator.

    static: the parameters that stay Python objects. Each value of those is compiled apart.
    options: as for Program.
    """
    if function is None:
        return functools.partial(Jit, static=static, options=options)
    return Jit(function, static, options)
