"""Each recipe adds a node, or a few, to a Graph, and gives the values that later ones may use."""

import math

import numpy as np
from onnx import TensorProto

from tests.onnx.random_graphs.graph import Graph, UnsuitableError

RECIPES = []


def recipe(weight=1):
    def enter(function):
        RECIPES.extend([function] * weight)
        return function

    return enter


def is_exact(value):
    return value.exact


def is_full(value):
    return value.rank > 0 and value.array.size > 0


def broadcasts(a, b):
    return all(x == y or 1 in (x, y) for x, y in zip(a.shape[::-1], b.shape[::-1], strict=False))


def partner(g, x, suits=lambda value: True):
    if g.chance(0.6):
        return g.pick(lambda y: broadcasts(x, y) and suits(y), x.array.dtype)
    shape = [1 if g.chance(0.3) else e for e in x.shape[g.random.randint(0, x.rank) :]]
    return g.given(
        (g.elements(shape) * (1 if x.array.dtype.kind == "f" else 4)).astype(x.array.dtype)
    )


def some_axes(g, x):
    axes = g.random.sample(range(x.rank), g.random.randint(1, x.rank))
    return [axis - x.rank * g.chance() for axis in axes]


@recipe(3)
def unary(g):
    exact = ["Relu", "Neg", "Abs", "Identity"]
    rounded = [
        "Sigmoid",
        "Tanh",
        "Erf",
        "Softplus",
        "Elu",
        "Gelu",
        "HardSwish",
        "LeakyRelu",
        "Atan",
    ]
    name = g.random.choice(exact + rounded)
    return g.add(
        name, g.pick(is_full if name in rounded else lambda _: True), rounds=name in rounded
    )


@recipe()
def steep(g):
    x = g.pick(lambda value: value.exact and np.all(np.abs(value.array) < 5))
    name = g.random.choice(["Exp", "Sin", "Cos", "Log", "Sqrt", "Reciprocal"])
    if name in ("Log", "Sqrt", "Reciprocal"):
        x = g.add("Add", g.add("Abs", x), g.constant(0.5, np.float32))
    return g.add(name, x, rounds=True)


@recipe()
def stepped(g):
    return g.add(g.random.choice(["Floor", "Ceil", "Round", "Sign"]), g.pick(is_exact))


@recipe(5)
def binary(g):
    x = g.pick(dtype=g.random.choice([np.float32] * 4 + [np.int64, np.int32]))
    operands = g.random.sample([x, partner(g, x)], 2)
    return g.add(g.random.choice(["Add", "Sub", "Mul", "Min", "Max"]), *operands)


@recipe()
def divide(g):
    x = g.pick(dtype=g.random.choice([np.float32, np.int64, np.int32]))
    divisor = g.add("Add", g.add("Abs", partner(g, x)), g.constant(1, x.array.dtype))
    is_float = x.array.dtype.kind == "f"
    return g.add("Div" if is_float or g.chance() else "Mod", x, divisor, rounds=is_float)


@recipe(2)
def choose(g):
    x = g.pick(is_exact)
    name = g.random.choice(["Less", "Equal", "GreaterOrEqual"])
    mask = g.add(name, x, partner(g, x, is_exact))
    if g.chance(0.3):
        mask = g.add("Not", mask)
    a = partner(g, x, lambda y: broadcasts(y, mask))
    return [mask, g.add("Where", mask, a, x)]


@recipe(2)
def cast(g):
    types = [TensorProto.FLOAT] * 3 + [TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL]
    return g.add("Cast", g.pick(is_exact, None), to=g.random.choice(types))


@recipe(3)
def transpose(g):
    x = g.pick(lambda value: value.rank > 1, None)
    return g.add("Transpose", x, perm=g.random.sample(range(x.rank), x.rank))


@recipe(3)
def reshape(g):
    x = g.pick(is_full, None)
    shape, rest = [], x.array.size
    while rest > 1 and len(shape) < 3:
        shape.append(g.random.choice([d for d in range(1, rest + 1) if rest % d == 0]))
        rest //= shape[-1]
    shape.append(rest)
    if g.chance():
        shape[g.random.randrange(len(shape))] = -1
    return g.add("Reshape", x, g.integers(shape))


@recipe(2)
def reshape_by_shape(g):
    x = g.pick(is_full, None)
    kept = g.add("Shape", x, end=g.random.randint(0, x.rank))
    rest = [-1, 2] if math.prod(x.shape[kept.array.size :]) % 2 == 0 else [-1]
    return g.add("Reshape", x, g.add("Concat", kept, g.constant(rest, np.int64), axis=0))


@recipe(2)
def change_rank(g):
    x = g.pick(dtype=None)
    ones = [axis for axis, extent in enumerate(x.shape) if extent == 1]
    if ones and g.chance():
        return g.add("Squeeze", x, g.integers([g.random.choice(ones)]))
    if is_full(x) and g.chance(0.3):
        return g.add("Flatten", x, axis=g.axis(x))
    return g.add("Unsqueeze", x, g.integers([g.random.randint(-x.rank - 1, x.rank)]))


@recipe(3)
def slice_(g):
    x = g.pick(is_full, None)
    axes = some_axes(g, x)
    bounds = []
    for axis in axes:
        extent = x.shape[axis]
        low = g.random.randrange(extent)
        high = g.random.choice([g.random.randint(low + 1, extent + 2), 2**63 - 1])
        step = g.random.choice([1, 1, 1, 2, 3, -1, -2])
        if g.chance(0.03):
            high = low
        bounds.append(
            (low - extent * g.chance(), high, step) if step > 0 else (high, -1 - extent, step)
        )
    starts, ends, steps = zip(*bounds, strict=True)
    return g.add("Slice", x, *map(g.integers, (starts, ends, axes, steps)))


@recipe(2)
def concatenate(g):
    x = g.pick(lambda value: value.rank > 0)
    axis = g.axis(x)
    shape = list(x.shape)
    shape[axis] = g.extent()
    parts = [x, g.floats(*shape), g.pick(lambda y: y.shape == x.shape)][: g.random.randint(2, 3)]
    return g.add("Concat", *g.random.sample(parts, len(parts)), axis=axis)


@recipe()
def split(g):
    x = g.pick(is_full)
    axis = g.axis(x)
    first = g.random.randint(0, x.shape[axis])
    return g.add("Split", x, g.integers([first, x.shape[axis] - first]), outputs=2, axis=axis)


@recipe(2)
def pad(g):
    x = g.pick(is_full)
    mode = g.random.choice(["constant", "constant", "edge", "reflect", "wrap"])
    pads = [g.random.randint(0, min(2, extent - 1)) for extent in x.shape * 2]
    value = [g.constant(1.5, np.float32)] if mode == "constant" and g.chance() else []
    return g.add("Pad", x, g.integers(pads), *value, mode=mode)


@recipe(2)
def repeat(g):
    x = g.pick(is_full)
    if g.chance():
        return g.add("Tile", x, g.integers([g.random.randint(1, 2) for _ in x.shape]))
    shape = [2] * g.chance() + [g.random.randint(1, 4) if e == 1 else 1 for e in x.shape]
    return g.add("Expand", x, g.integers(shape))


@recipe(2)
def gather(g):
    x = g.pick(is_full)
    axis = g.axis(x)
    extent = x.shape[axis]
    if g.chance(0.3):
        indices = g.given(g.numpy.integers(0, extent, x.shape))
        return g.add("GatherElements", x, indices, axis=axis % x.rank)
    shape = [g.random.randint(1, 4) for _ in range(g.random.randint(0, 2))]
    return g.add(
        "Gather", x, g.given(np.asarray(g.numpy.integers(-extent, extent, shape))), axis=axis
    )


@recipe(2)
def scatter(g):
    x = g.pick(is_full)
    reduction = g.random.choice(["none", "add", "max"])
    count = g.random.randint(1, x.shape[0])
    rows = g.numpy.choice(x.shape[0], (count, 1), replace=reduction != "none")
    return g.add("ScatterND", x, g.given(rows), g.floats(count, *x.shape[1:]), reduction=reduction)


@recipe(3)
def reduce(g):
    x = g.pick(is_full)
    name = g.random.choice(["Sum", "Max", "Min", "Mean", "L1", "SumSquare", "LogSumExp"])
    axes = g.integers(some_axes(g, x))
    rounds = name in ("Mean", "LogSumExp")
    return g.add("Reduce" + name, x, axes, keepdims=int(g.chance()), rounds=rounds)


@recipe(2)
def order(g):
    x = g.pick(lambda value: is_full(value) and value.exact)
    axis = g.axis(x)
    if g.chance():
        name = g.random.choice(["ArgMax", "ArgMin"])
        return g.add(name, x, axis=axis, select_last_index=int(g.chance()))
    count = g.integers([g.random.randint(1, x.shape[axis])])
    return g.add("TopK", x, count, outputs=2, axis=axis, largest=int(g.chance()))


@recipe()
def scan(g):
    x = g.pick(is_full)
    return g.add("CumSum", x, g.integers(g.axis(x)), reverse=int(g.chance()))


@recipe()
def filter_(g):
    x = g.pick(lambda value: is_full(value) and value.exact)
    positions = g.add("NonZero", g.add("Relu", x))
    if positions.array.size == 0:
        raise UnsuitableError
    return g.add("GatherND", x, g.add("Transpose", positions))


@recipe(2)
def normalise(g):
    x = g.pick(is_full)
    if g.chance():
        return g.add("Softmax", x, axis=g.axis(x), rounds=True)
    scale, bias = g.floats(x.shape[-1]), g.floats(x.shape[-1])
    return g.add("LayerNormalization", x, scale, bias, epsilon=0.1, rounds=True)


@recipe(4)
def multiply(g):
    x = g.pick(is_full)
    if x.rank == 2 and g.chance(0.3):
        n = g.extent()
        return g.add("Gemm", x, g.floats(n, x.shape[1]), g.floats(n), transB=1, alpha=0.5)
    if x.rank > 1 and g.chance(0.3):
        y = g.pick(
            lambda y: (
                y.rank == x.rank and y.shape[:-2] == x.shape[:-2] and y.shape[-1] == x.shape[-1]
            )
        )
        perm = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        return g.add("MatMul", x, g.add("Transpose", y, perm=perm))
    if x.rank > 1 and g.chance(0.2):
        return g.add("MatMul", g.floats(g.extent(), x.shape[-2]), x)
    return g.add("MatMul", x, g.floats(x.shape[-1], g.extent()))


def image(g):
    x = g.pick(lambda value: is_full(value) and value.rank in (3, 4) and value.array.size < 3000)
    kernel = [g.random.randint(1, min(3, extent)) for extent in x.shape[2:]]
    strides = [g.random.randint(1, 2) for _ in kernel]
    return x, kernel, {"strides": strides, "pads": [g.random.randrange(k) for k in kernel * 2]}


@recipe(4)
def convolve(g):
    x, kernel, window = image(g)
    channels = x.shape[1]
    group = g.random.choice([1, 1, *(d for d in (2, channels) if channels % d == 0)])
    features = group * (g.extent() if group == 1 else g.random.randint(1, 2))
    weights = g.constant(g.elements((features, channels // group, *kernel)))
    return g.add("Conv", x, weights, *[g.floats(features)] * g.chance(), group=group, **window)


@recipe()
def pool(g):
    x, kernel, window = image(g)
    if g.chance():
        return g.add("MaxPool", x, kernel_shape=kernel, strides=window["strides"])
    counts = int(g.chance())
    return g.add(
        "AveragePool", x, kernel_shape=kernel, count_include_pad=counts, rounds=True, **window
    )


def depth_of(g):
    return 0 if g.outer is None else 1 + depth_of(g.outer)


@recipe()
def branch(g):
    if depth_of(g) > 1:
        raise UnsuitableError
    x = g.pick(lambda value: is_full(value) and value.exact)
    total = g.add("ReduceSum", x, keepdims=0)
    condition = g.add("Less", total, g.constant(0, np.float32))
    sides = {}
    for name in ("then_branch", "else_branch"):
        inner = Graph(None, g)
        inner.grow(RECIPES, g.random.randint(0, 3))
        sides[name] = inner.subgraph([], [inner.pick(lambda y: y.rank == x.rank)])
    return g.add("If", condition, rounds=True, **sides)


@recipe()
def loop(g):
    """The body has only recipes that keep shapes and suit any elements, as those change."""
    if depth_of(g) > 1:
        raise UnsuitableError
    x = g.pick(is_full)
    inner = Graph(None, g)
    trip, going = inner.new(np.int64(0)), inner.new(np.True_)
    state = inner.new(x.array, exact=False)
    step = inner.add("Add", state, inner.add("Cast", trip, to=TensorProto.FLOAT))
    other = inner.pick(lambda y: y.shape == x.shape)
    result = inner.add("Tanh", inner.add(g.random.choice(["Sub", "Max"]), step, other), rounds=True)
    body = inner.subgraph(
        [trip, going, state], [going, result, inner.add("ReduceSum", step, keepdims=0)]
    )
    count = g.integers(g.random.randint(1, 4))
    return g.add("Loop", count, g.constant(np.True_), x, outputs=2, rounds=True, body=body)[:1]
