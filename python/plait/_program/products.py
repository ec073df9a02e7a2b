"""Products of matrices and tensors. Each is a sum over labelled axes, as in einsum."""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from . import dimensions, formulas
from .array import (
    Array,
    axes_of,
    broadcast_shapes,
    converted,
    load,
    operand,
    reduce,
    stretched,
    with_shape,
)
from .dimensions import Extent
from .errors import located, refusal
from .mathematics import working_type
from .protocol import implements
from .scalars import DType, Expr, Index, as_dtype, cast, equal
from .scope import require
from .views import moveaxis

# An array, and a label for each of its axes.
Factor = tuple[Array, Sequence[Hashable]]
_GUESSED_EXTENT = 128


def _sum_product(
    factors: Sequence[Factor], kept: Sequence[Hashable], extents: dict[Hashable, Extent], to: DType
) -> Array:
    summed = list(dict.fromkeys(x for _, labels in factors for x in labels if x not in kept))

    def term(outer: Index, inner: Index) -> Expr:
        at = dict(zip([*kept, *summed], outer + inner, strict=True))
        product, *others = (
            cast(
                load(
                    x,
                    [stretched(at[n], m, extents[n]) for n, m in zip(labels, x.shape, strict=True)],
                ),
                working_type(to),
            )
            for x, labels in factors
        )
        return formulas.multiply(product, others[0]) if others else product

    outer, inner = (tuple(extents[label] for label in part) for part in (kept, summed))
    return reduce(outer, "sum", inner, term, lambda total: cast(total, to))


def _contract(factors: Sequence[Factor], kept: Sequence[Hashable], dtype: Any = None) -> Array:
    """Two factors at a time, and first those whose product is smallest."""
    dtype = as_dtype(np.result_type(*(x.dtype for x, _ in factors)) if dtype is None else dtype)
    pending = [(converted(x, dtype), labels) for x, labels in factors]
    extents: dict[Hashable, Extent] = {}
    for x, labels in pending:
        for label, extent in zip(labels, x.shape, strict=True):
            (extents[label],) = broadcast_shapes((extents.get(label, 1),), (extent,))

    def needed(pair: tuple[int, int]) -> list[Hashable]:
        later = {*kept}.union(*(f[1] for n, f in enumerate(pending) if n not in pair))
        return list(dict.fromkeys(x for n in pair for x in pending[n][1] if x in later))

    def size(pair: tuple[int, int]) -> int:
        wanted = [extents[label] for label in needed(pair)]
        return math.prod(n if isinstance(n, int) else _GUESSED_EXTENT for n in wanted)

    while len(pending) > 2:
        pair = min(itertools.combinations(range(len(pending)), 2), key=size)
        labels = needed(pair)
        product = _sum_product([pending[n] for n in pair], labels, extents, working_type(dtype))
        pending = [f for n, f in enumerate(pending) if n not in pair] + [(product, labels)]
    return _sum_product(pending, kept, extents, dtype)


def _matched(a: Array, b: Array, pairs: Sequence[tuple[int, int]]) -> tuple[Array, Array]:
    """Checks that axes which are summed are equal, and spells their extents alike."""
    shapes = [list(a.shape), list(b.shape)]
    for m, n in pairs:
        message = "cannot multiply {} and {}: the extents {} and {} differ"
        require(
            equal(a.shape[m], b.shape[n]),
            ValueError,
            message,
            a.shape,
            b.shape,
            a.shape[m],
            b.shape[n],
        )
        shapes[0][m] = shapes[1][n] = b.shape[n] if isinstance(b.shape[n], int) else a.shape[m]
    return with_shape(a, tuple(shapes[0])), with_shape(b, tuple(shapes[1]))


def _batch(x: Array, core: int) -> list[Hashable]:
    return list(range(min(core - x.ndim, 0), 0))


@implements(np.matmul)
def _matmul(x1: Any, x2: Any, *, dtype: Any = None) -> Array:
    a, b = operand(x1), operand(x2)
    require(a.ndim > 0 and b.ndim > 0, ValueError, "matmul takes no scalars")
    a, b = _matched(a, b, [(-1, -min(b.ndim, 2))])
    rows, columns = ["row"] * (a.ndim > 1), ["column"] * (b.ndim > 1)
    batch = max(_batch(a, 2), _batch(b, 2), key=len)
    factors = [(a, [*_batch(a, 2), *rows, "k"]), (b, [*_batch(b, 2), "k", *columns])]
    return _contract(factors, [*batch, *rows, *columns], dtype)


@implements(np.vecdot)
def _vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Array:
    a, b = (moveaxis(x, axis, -1) for x in (x1, x2))
    a, b = _matched(a, b, [(-1, -1)])
    batch = max(_batch(a, 1), _batch(b, 1), key=len)
    return _contract([(a, [*_batch(a, 1), "k"]), (b, [*_batch(b, 1), "k"])], batch)


@implements(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    a, b = operand(a), operand(b)
    left, right = (range(-axes, 0), range(axes)) if dimensions.is_extent(axes) else axes
    left, right = axes_of(left, a.ndim), axes_of(right, b.ndim)
    require(len(left) == len(right), ValueError, "tensordot needs as many axes of each array")
    a, b = _matched(a, b, list(zip(left, right, strict=True)))
    labels = [left[right.index(n)] if n in right else a.ndim + n for n in range(b.ndim)]
    kept = [n for n in [*range(a.ndim), *labels] if n not in left]
    return _contract([(a, range(a.ndim)), (b, labels)], kept)


@implements(np.dot)
def _dot(a: Any, b: Any) -> Array:
    a, b = operand(a), operand(b)
    return _tensordot(a, b, (-1, -min(b.ndim, 2)) if a.ndim and b.ndim else 0)


@implements(np.inner)
def _inner(a: Any, b: Any) -> Array:
    a, b = operand(a), operand(b)
    return _tensordot(a, b, (-1, -1) if a.ndim and b.ndim else 0)


@implements(np.vdot)
def _vdot(a: Any, b: Any) -> Array:
    return _tensordot(operand(a).ravel(), operand(b).ravel(), 1)


@implements(np.outer)
def _outer(a: Any, b: Any) -> Array:
    return _tensordot(operand(a).ravel(), operand(b).ravel(), 0)


def _labels(word: str, rank: int, whole: str) -> list[Hashable]:
    """Axes under an ellipsis count from its end: -1, -2 and so on."""
    before, ellipsis, after = word.partition("...")
    letters = before + after
    hidden = rank - len(letters)
    if not all(map(str.isalpha, letters)) or hidden < 0 or (hidden and not ellipsis):
        raise located(ValueError, f"einsum {whole!r}: {word!r} does not fit {rank} axes")
    return [*before, *range(-hidden, 0), *after]


@implements(np.einsum)
def _einsum(subscripts: Any, *operands: Any, dtype: Any = None, optimize: Any = False) -> Array:
    if not isinstance(subscripts, str):
        raise refusal("np.einsum on traced values takes its subscripts as a string")
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    words, arrays = inputs.split(","), list(map(operand, operands))
    if len(words) != len(arrays):
        raise located(ValueError, f"einsum {subscripts!r} does not take {len(arrays)} arrays")
    factors = [(x, _labels(w, x.ndim, subscripts)) for x, w in zip(arrays, words, strict=True)]
    uses = Counter(label for _, labels in factors for label in labels)
    hidden = sum(isinstance(label, int) for label in uses)
    if not arrow:
        output = "..." + "".join(sorted(x for x in uses if isinstance(x, str) and uses[x] == 1))
    kept = _labels(output, len(output.replace("...", "")) + hidden, subscripts)
    if not set(kept) <= set(uses) or len(set(kept)) != len(kept):
        raise located(ValueError, f"einsum {subscripts!r} has a new or repeated output label")
    return _contract(factors, kept, dtype)


@implements(np.trace)
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return operand(a).diagonal(offset, axis1, axis2).sum(-1, dtype)
