"""Splits a traced value, or a weight, among devices."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .array import copied, operand
from .errors import located, user_line
from .scope import Pin, is_tracing

_MOST_SHARE = 1 << 16
_MOST_PIECES = 4096


def _cut(axis: int | None, count: int, shares: Sequence[int] | None, by: int) -> str:
    if axis is None:
        return f"copies: {count}"
    sizes = [1] * count if shares is None else [operator.index(share) for share in shares]
    if len(sizes) != count:
        raise located(ValueError, f"axis {axis} has {len(sizes)} shares for {count} pieces")
    if min(sizes) < 0 or not 0 < max(sizes) <= _MOST_SHARE:
        raise located(ValueError, f"shares must be from 0 to {_MOST_SHARE}, and not all 0")
    if not 0 < operator.index(by) < 2**31:
        raise located(ValueError, f"pieces cannot start at multiples of {by}")
    return f"{axis}: {' '.join(map(str, sizes))} by {by}"


def _device(which: Any) -> int | str:
    if isinstance(which, str):
        return which
    if not isinstance(which, int | np.integer) or which < 0:
        raise located(ValueError, f"a device is a name, or a number from 0 on, not {which!r}")
    return int(which)


def shard(x: Any, axis: Any, on: Any, *, shares: Any = None, by: Any = 1) -> Any:
    """`x`, split along `axis` into a piece on each device of `on`. With None, each has a copy.

    shares: the pieces' relative sizes. by: pieces start at multiples of this.
    For a grid, `axis` is a tuple and `on` is nested as deep; `shares` then has an entry for each
    axis, and `by` may. Outside a trace it returns `x` as it is.
    """
    if not is_tracing():
        return x
    array, grid = operand(x), np.array(on, object)
    if not isinstance(axis, tuple):
        axis, shares = (axis,), (shares,)
    shares = shares or (None,) * len(axis)
    by = by if isinstance(by, tuple) else (by,) * len(axis)
    if not grid.ndim == len(axis) == len(shares) == len(by):
        raise located(ValueError, f"on, shares and by must each suit the {len(axis)} axes given")
    if not 0 < grid.size <= _MOST_PIECES:
        raise located(ValueError, f"expected 1 to {_MOST_PIECES} devices, not {grid.size}")
    axes: list[int | None] = []
    for each in axis:
        if each is not None:
            if not -array.ndim <= operator.index(each) < array.ndim:
                raise located(ValueError, f"axis {each} is out of range for rank {array.ndim}")
            each %= array.ndim
            if each in axes:
                raise located(ValueError, f"axis {each} is split twice")
        axes.append(each)
    cuts = ", ".join(map(_cut, axes, grid.shape, shares, by))
    line = user_line()
    devices = [Pin(_device(which), line, " ") for which in grid.flat]
    return copied(array, f" sharded [{cuts}] on", *devices)
