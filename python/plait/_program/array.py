"""Traced arrays, and the few ops of the IR that make them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from . import dimensions, scalars
from .dimensions import MAX_INTEGER, Dim, Extent, Shape, same
from .errors import located, refusal
from .protocol import Traced, dispatch, operate
from .scalars import F64, I64, Condition, DType, Expr, Index, cast, lift, literal
from .scope import Data, Piece, Value, current, require

if TYPE_CHECKING:
    from .indexing import Updater

_MOST_AXES = 24


def _method(function: object) -> Callable[..., Array]:
    return lambda *args, **kwargs: dispatch(function, args, kwargs)


def _in_place(ufunc: np.ufunc) -> Callable[[Array, Any], Any]:
    def apply(self: Array, other: Any) -> Any:
        result = operate(ufunc, self, other)
        if result is NotImplemented or self.ndim == 0:
            return result
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise located(TypeError, f"cannot cast {result.dtype} to {self.dtype} in place")
        return np.broadcast_to(result, self.shape).astype(self.dtype)

    return apply


class Array(Traced):
    """Stands for a NumPy array while a function is traced. It never changes.

    A traced function gets them as its arguments. An extent of `shape` is an int or a Dim.
    """

    shape: tuple[Any, ...]
    dtype: DType

    def __init__(
        self, shape: Shape, source: Value | Data | Expr, dtype: DType, weak: bool = False
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self._weak = weak
        # An Expr is the value of every element.
        self._source = source

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return dimensions.size_of(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def T(self) -> Array:  # noqa: N802
        return self.transpose()

    @property
    def mT(self) -> Array:  # noqa: N802
        return self.swapaxes(-1, -2)

    @property
    def at(self) -> Updater:
        """x.at[index].set(value) is x with those elements replaced."""
        from .indexing import Updater

        return Updater(self)

    def _weakened(self) -> Array:
        """As a Python number."""
        return Array(self.shape, self._source, self.dtype, weak=self.dtype.kind != "b")

    def reshape(self, *shape: Any, **options: Any) -> Array:
        return _method(np.reshape)(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Array:
        return _method(np.transpose)(self, axes[0] if len(axes) == 1 else axes or None)

    def view(self, dtype: Any) -> Array:
        """The same bits as another type of the same size."""
        dtype = scalars.as_dtype(dtype)
        if dtype.itemsize != self.itemsize or "b" in (dtype.kind, self.dtype.kind):
            raise refusal(f"traced {self.dtype} cannot be viewed as {dtype}")
        return compute(self.shape, lambda i: scalars.bitcast(load(self, i), dtype))

    all, any = _method(np.all), _method(np.any)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    astype, copy, clip = _method(np.astype), _method(np.copy), _method(np.clip)
    cumprod, cumsum = _method(np.cumprod), _method(np.cumsum)
    diagonal, trace, dot = _method(np.diagonal), _method(np.trace), _method(np.dot)
    flatten = ravel = _method(np.ravel)
    max, min, prod, sum = _method(np.max), _method(np.min), _method(np.prod), _method(np.sum)
    mean, std, var = _method(np.mean), _method(np.std), _method(np.var)
    nonzero, repeat, round = _method(np.nonzero), _method(np.repeat), _method(np.round)
    squeeze, swapaxes, take = _method(np.squeeze), _method(np.swapaxes), _method(np.take)

    __iadd__, __isub__ = _in_place(np.add), _in_place(np.subtract)
    __imul__, __itruediv__ = _in_place(np.multiply), _in_place(np.divide)
    __ifloordiv__, __imod__ = _in_place(np.floor_divide), _in_place(np.remainder)
    __ipow__, __imatmul__ = _in_place(np.power), _in_place(np.matmul)
    __iand__, __ior__ = _in_place(np.bitwise_and), _in_place(np.bitwise_or)
    __ilshift__, __irshift__ = _in_place(np.left_shift), _in_place(np.right_shift)
    __ixor__ = _in_place(np.bitwise_xor)

    def __getitem__(self, index: Any) -> Array:
        from .indexing import get

        return get(self, index)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise refusal("a traced array cannot change; write x = x.at[index].set(value)")

    def __len__(self) -> int:
        if self.ndim == 0:
            raise located(TypeError, "an array without axes has no length")
        if isinstance(self.shape[0], Dim):
            raise refusal(f"the length of {self!r} is dynamic; use its shape[0], or fori_loop")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Array]:
        return iter([self[i] for i in range(len(self))])

    def __contains__(self, value: object) -> bool:
        return bool((self == value).any())

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(
            f"{self!r} has no elements yet, so NumPy cannot take it here; plait.program.asarray"
            " makes a traced array of a list, or of a NumPy array that it is to index"
        )

    item = tolist = __array__

    def __repr__(self) -> str:
        return f"traced {self.dtype}[{', '.join(map(str, self.shape))}]"


def uniform(shape: Shape, element: Expr) -> Array:
    return Array(shape, element, element.dtype)


def of_value(value: Value, weak: bool = False) -> Array:
    return Array(value.shape, value, value.dtype, weak)


def has_traced(value: Any) -> bool:
    return (
        any(map(has_traced, value))
        if isinstance(value, list | tuple)
        else isinstance(value, Traced)
    )


def operand(value: Any) -> Array:
    """Anything that NumPy would take as an array. Python's numbers stay weak."""
    if isinstance(value, Array):
        return value
    if isinstance(value, Dim):
        return uniform((), lift(value))._weakened()
    if type(value) in (int, float):
        fits = isinstance(value, int) and -(2**63) <= value < 2**64
        return uniform((), literal(value, np.asarray(value).dtype if fits else F64))._weakened()
    if has_traced(value):
        return _method(np.stack)(value)
    if isinstance(value, np.ma.MaskedArray):
        raise refusal("masked arrays are not supported")
    array = np.asarray(value)
    if array.dtype == object and has_traced(items := array.tolist()):
        return operand(items)  # As np.array(x.shape) is.
    dtype = scalars.as_dtype(array.dtype)
    # What NumPy has broadcast is stored once.
    core = array[(*(slice(None) if step else slice(1) for step in array.strides), ...)]
    bits = core.view(f"u{dtype.itemsize}")
    if core.size == 0 or (bits.flat[0] == bits.flat[-1] and bits.min() == bits.max()):
        return uniform(array.shape, literal(core.flat[0] if core.size else 0, dtype))
    constant = Array(core.shape, Data.of(core), dtype)
    return (
        constant if core.shape == array.shape else _method(np.broadcast_to)(constant, array.shape)
    )


def number_of(x: Array) -> Any:
    """The value that all its elements are known to have, or None."""
    return x._source.value if isinstance(x._source, Expr) else None


def elements_of(x: Array) -> Any:
    """A NumPy array or a number if it is a constant, or None."""
    return x._source.array if isinstance(x._source, Data) else number_of(x)


def result_type(*arrays: Array) -> DType:
    weak = {"f": 0.0, "i": 0, "u": 0}
    return np.result_type(*(weak[x.dtype.kind] if x._weak else x.dtype for x in arrays))


def load(x: Array, index: Sequence[Any]) -> Expr:
    """The element at an index that is in bounds."""
    if isinstance(x._source, Expr):
        return x._source
    return Expr(x.dtype, f"{{}}[{scalars.holes(len(index))}]", [x._source, *index])


def stored(x: Array) -> Value | Data:
    """As a tensor that can be passed, returned or updated."""
    if not isinstance(x._source, Expr):
        return x._source
    if x.ndim == 0 and x._source.value is not None:
        return Data.of(np.array(x._source.value, x.dtype))
    return _define(x.shape, x.dtype, lambda kind: _computation(kind, x.shape, x._source), False)


def _variables(shape: Shape, first: int = 0) -> tuple[Expr, ...]:
    if first + len(shape) > _MOST_AXES:
        raise refusal(f"an operation has at most {_MOST_AXES} axes")
    return tuple(Expr(I64, f"_{first + axis}") for axis in range(len(shape)))


def _ranges(shape: Shape, first: int = 0) -> str:
    return ", ".join(f"_{first + axis} < {current().spell(n)}" for axis, n in enumerate(shape))


def _define(shape: Shape, dtype: DType, text: Callable[[str], str], pinned: bool = True) -> Value:
    scope = current()
    value = scope.new_value(dtype, shape)
    scope.emit(f"{value.name} = {text(scope.type_of(value))}", pinned=pinned)
    return value


def _computation(kind: str, shape: Shape, body: Any, reduction: str = "") -> str:
    names = ", ".join(f"_{axis}" for axis in range(len(shape)))
    return f"compute {kind} ({names}) {reduction}{current().spell(body)}"


def is_empty(shape: Shape) -> bool:
    return any(same(extent, 0) for extent in shape)


def compute(shape: Shape, element: Callable[[tuple[Expr, ...]], Expr]) -> Array:
    body = element(_variables(shape))
    if is_empty(shape):
        return uniform(shape, literal(0, body.dtype))
    if body.value is not None:
        return uniform(shape, body)
    return of_value(_define(shape, body.dtype, lambda kind: _computation(kind, shape, body)))


def copied(x: Array, *ending: Piece) -> Array:
    """A copy that has no pin, and whose statement has this ending."""
    scope = current()
    value = scope.new_value(x.dtype, x.shape)
    text = _computation(scope.type_of(value), x.shape, load(x, _variables(x.shape)))
    scope.emit(f"{value.name} = {text}", *ending)
    return of_value(value)


def rearrange(x: Array, shape: Shape, source: Callable[[tuple[Expr, ...]], Sequence[Any]]) -> Array:
    """The element at each index is that of `x` at `source` of the index."""
    return compute(shape, lambda i: load(x, source(i)))


def reduce(
    shape: Shape,
    combiner: str,
    extents: Shape,
    term: Callable[[tuple[Expr, ...], tuple[Expr, ...]], Expr],
    finish: Callable[[Expr], Expr] = lambda total: total,
) -> Array:
    """Combines the terms by sum, product, min or max. Bools add as `or`, and multiply as `and`."""
    if not extents:
        return compute(shape, lambda i: finish(term(i, ())))
    each = term(_variables(shape), _variables(extents, len(shape)))
    if each.dtype.kind == "b":
        combiner = {"sum": "max", "product": "min"}.get(combiner, combiner)
    body = finish(Expr(each.dtype, "acc"))
    head = f"{combiner}({_ranges(extents, len(shape))}) {current().spell(each)} then "
    return of_value(_define(shape, body.dtype, lambda kind: _computation(kind, shape, body, head)))


def so_far(x: Array, index: Index) -> Expr:
    """In an update of `x`, an element of the result."""
    return Expr(x.dtype, f"current({scalars.holes(len(index))})", index)


def update(
    x: Array,
    parallel: Shape,
    serial: Shape,
    write: Callable[[tuple[Expr, ...], tuple[Expr, ...]], tuple[Condition, Index, Expr]],
) -> Array:
    """`x` with elements replaced. `write` says at each point whether, where and by what."""
    condition, index, element = write(_variables(parallel), _variables(serial, len(parallel)))
    if is_empty(parallel + serial):
        return x
    scope = current()
    text = (
        f"update {scope.spell(stored(x))} parallel({_ranges(parallel)})"
        f" serial({_ranges(serial, len(parallel))})"
        f" where {scope.spell(lift(condition, scalars.BOOL))}"
        f" set [{scope.spell_all(index)}] = {scope.spell(element)}"
    )
    return of_value(_define(x.shape, x.dtype, lambda _: text))


def sort_positions(shape: Shape, length: Extent, key: Callable[[Index], Expr]) -> Array:
    """For each row, the positions of the least of `length` keys, in a stable order."""
    if is_empty(shape):
        return uniform(shape, literal(0, I64))
    scope = current()
    names = "".join(f"_{axis}, " for axis in range(len(shape) - 1))
    text = f"({names}{_ranges((length,), len(shape) - 1)}) ascending "
    text += scope.spell(key(_variables(shape)))
    return of_value(_define(shape, I64, lambda kind: f"sort {kind} {text}"))


def read(x: Array, least: int = -MAX_INTEGER, most: int = MAX_INTEGER) -> Extent:
    """An integer without axes as a dimension. The host waits for it."""
    if number_of(x) is not None:
        return int(number_of(x))
    if least == most:
        return least
    scope = current()
    element = f"{scope.spell(stored(x))}[]"
    dimension = scope.new_dimension(least, most)
    scope.emit(f"read {scope.spell(dimension)} = {element}")
    return dimension


def as_integer(value: Any) -> Extent:
    if not isinstance(value, Array):
        return value if isinstance(value, Dim) else operator.index(value)
    if value.ndim != 0 or value.dtype.kind not in "iu":
        raise located(TypeError, f"expected an integer, got {value!r}")
    return read(value)


def as_integers(value: Any) -> Shape:
    is_list = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
    return tuple(map(as_integer, value if is_list else [value]))


def as_shape(value: Any) -> Shape:
    shape = as_integers(value)
    for extent in shape:
        current().spell(extent)  # A foreign dimension is refused here, and not at a later use.
        require(scalars.less(-1, extent), ValueError, "the shape {} has a negative extent", shape)
    return shape


def axis_of(axis: Any, rank: int) -> int:
    if not -rank <= (position := operator.index(axis)) < rank:
        raise located(np.exceptions.AxisError, f"an array with {rank} axes has no axis {axis}")
    return position % rank


def axes_of(axes: Any, rank: int) -> tuple[int, ...]:
    """All of them for None."""
    if axes is None:
        return tuple(range(rank))
    found = tuple(axis_of(axis, rank) for axis in as_integers(axes))
    if len(set(found)) != len(found):
        raise located(ValueError, f"the axes {axes} have a repeat")
    return found


def replaced(items: Sequence[Any], axis: int, *new: Any) -> tuple[Any, ...]:
    return (*items[:axis], *new, *items[axis + 1 :])


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Where an extent is dynamic, each call decides whether it is broadcast, as NumPy would."""
    result: list[Extent] = [1] * max(map(len, shapes), default=0)
    message = "cannot broadcast the shapes " + scalars.holes(len(shapes))
    for shape in shapes:
        for axis, b in enumerate(shape, len(result) - len(shape)):
            a = result[axis]
            fits = scalars.equal(a, b) | scalars.equal(a, 1) | scalars.equal(b, 1)
            require(fits, ValueError, message, *shapes)
            result[axis] = dimensions.broadcast(a, b)
    return tuple(result)


def stretched(position: Any, extent: Extent, wanted: Extent) -> Any:
    """The position along an axis of `extent` that is broadcast to `wanted`."""
    return (
        position if same(extent, wanted) else scalars.select(scalars.equal(extent, 1), 0, position)
    )


def load_broadcast(x: Array, shape: Shape, index: Sequence[Any]) -> Expr:
    first = len(shape) - x.ndim
    return load(x, list(map(stretched, index[first:], x.shape, shape[first:])))


def convert(x: Array, element: Expr, dtype: DType) -> Expr:
    """An element of `x` as `dtype`. A Python integer must fit, as in NumPy."""
    if x._weak and dtype.kind in "iu" and x.dtype.kind in "iu" and x.dtype != dtype:
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        if element.value is None:
            fits = (element >= least) & (element <= min(most, 2**63 - 1))
            return scalars.checked(fits, cast(element, dtype), f"an integer is too big for {dtype}")
        if not least <= element.value <= most:
            raise located(OverflowError, f"the Python integer {element.value} is no {dtype}")
    return cast(element, dtype)


def elementwise(formula: Callable[..., Expr], *arrays: Array) -> Array:
    shape = broadcast_shapes(*(x.shape for x in arrays))
    return compute(shape, lambda i: formula(*(load_broadcast(x, shape, i) for x in arrays)))


def converted(x: Array, dtype: DType) -> Array:
    if x.dtype == dtype:
        return Array(x.shape, x._source, dtype)
    return elementwise(lambda element: convert(x, element, dtype), x)


def with_shape(x: Array, shape: Shape) -> Array:
    """The same array, with its extents as others that have been required to equal them."""
    return x if dimensions.same_shape(x.shape, shape) else rearrange(x, shape, lambda i: i)
