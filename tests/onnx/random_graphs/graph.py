"""An ONNX graph under construction, in which the reference evaluator has given each value.

Rounding must not decide a result, so a value is marked exact while every implementation gives the
same bits for it, and only exact values are compared, rounded, sorted or used as indices.
"""

import itertools
import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

OPSET = 21
MOST_ELEMENTS = 30_000
LARGEST = 1000
# Sums of products of multiples of this, up to LARGEST, need no rounding in f32.
GRAIN = 1 / 32


class UnsuitableError(Exception):
    """The node that was tried makes no good test. Its graph drops it."""


@dataclass(eq=False)
class Value:
    name: str
    array: np.ndarray
    exact: bool = True

    @property
    def shape(self):
        return self.array.shape

    @property
    def rank(self):
        return self.array.ndim

    def info(self, shape=None):
        element = helper.np_dtype_to_tensor_dtype(self.array.dtype)
        return helper.make_tensor_value_info(self.name, element, shape)


class Graph:
    def __init__(self, seed, outer=None):
        self.outer = outer
        self.random = outer.random if outer else random.Random(seed)
        self.numpy = outer.numpy if outer else np.random.default_rng(seed)
        self.numbers = outer.numbers if outer else itertools.count()
        self.top = outer.top if outer else self
        self.values = list(outer.values) if outer else []
        self.nodes = []
        self.inputs = {}
        self.initializers = []
        self.known = outer.known if outer else {}
        self.dynamic_share = self.random.choice([0, 0.3, 0.8])

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def new(self, array, exact=True):
        value = Value(f"v{next(self.numbers)}", np.asarray(array), exact)
        self.known[value.name] = value.array
        return value

    def extent(self):
        return self.random.choice([1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 16, 17, 33, 70])

    def elements(self, shape):
        if np.prod(shape) > MOST_ELEMENTS:
            raise UnsuitableError
        return np.asarray(self.numpy.integers(-8, 9, shape) / 4, np.float32)

    def constant(self, array, dtype=None):
        value = self.new(np.asarray(array, dtype))
        self.top.initializers.append(numpy_helper.from_array(value.array, value.name))
        return value

    def input(self, array, may_be_dynamic=True):
        value = self.new(array)
        # Equal extents often share a name, as they do in models.
        self.top.inputs[value] = [
            self.random.choice([f"n{extent}", f"n{extent}", f"{value.name}_{axis}"])
            if may_be_dynamic and self.chance(self.top.dynamic_share)
            else extent
            for axis, extent in enumerate(value.shape)
        ]
        return value

    def given(self, array):
        return self.constant(array) if self.chance() else self.input(array)

    def floats(self, *shape):
        return self.given(self.elements(shape))

    def integers(self, items):
        """Shapes, axes and the like, some of which arrive at run time."""
        array = np.asarray(items, np.int64)
        return (
            self.input(array, may_be_dynamic=False) if self.chance(0.15) else self.constant(array)
        )

    def pick(self, suits=lambda value: True, dtype=np.float32):
        """Recent values are the likeliest, so that chains grow."""
        found = [v for v in self.values if dtype in (None, v.array.dtype) and suits(v)]
        if not found:
            raise UnsuitableError
        return found[-1 - min(int(self.random.expovariate(0.6)), len(found) - 1)]

    def axis(self, value):
        if value.rank == 0:
            raise UnsuitableError
        return self.random.randrange(-value.rank, value.rank)

    def add(self, operator, *operands, outputs=1, rounds=False, **attributes):
        """Gives the result, or a list if there are several."""
        names = [f"v{next(self.numbers)}" for _ in range(outputs)]
        inputs = [operand.name if operand else "" for operand in operands]
        node = helper.make_node(operator, inputs, names, names[0], **attributes)
        has_graph = any(isinstance(each, onnx.GraphProto) for each in attributes.values())
        feeds = dict(self.known) if has_graph else {n: self.known[n] for n in inputs if n}
        with np.errstate(all="ignore"):
            arrays = evaluate([node], feeds, names)
        exact = not rounds and all(operand.exact for operand in operands if operand)
        results = []
        for name, array in zip(names, map(np.asarray, arrays), strict=True):
            if array.size > MOST_ELEMENTS or array.ndim > 6:
                raise UnsuitableError
            if not np.all(np.abs(array.astype(np.float64)) <= LARGEST):
                raise UnsuitableError
            is_coarse = array.dtype.kind != "f" or np.all(array % GRAIN == 0)
            results.append(Value(name, array, exact and bool(is_coarse)))
            self.known[name] = array
        self.nodes.append(node)
        return results[0] if outputs == 1 else results

    def grow(self, recipes, count):
        while count > 0:
            size = len(self.nodes)
            try:
                made = self.random.choice(recipes)(self)
            except UnsuitableError:
                del self.nodes[size:]
                continue
            self.values += made if isinstance(made, list) else [made]
            count -= 1

    def subgraph(self, inputs, outputs):
        results = [self.add("Identity", value) for value in outputs]
        return helper.make_graph(
            self.nodes, "inner", [v.info() for v in inputs], [v.info() for v in results]
        )

    def model(self, outputs):
        graph = helper.make_graph(
            self.nodes,
            "random",
            [value.info(shape) for value, shape in self.inputs.items()],
            [value.info() for value in outputs],
            self.initializers,
        )
        return helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", OPSET)]
        )


def evaluate(nodes, feeds, names):
    def untyped(names):
        return [onnx.ValueInfoProto(name=name) for name in names]

    graph = helper.make_graph(nodes, "step", untyped(feeds), untyped(names))
    return ReferenceEvaluator(graph, opsets={"": OPSET}).run(None, feeds)
