"""Inputs for an ONNX model, the results that it should give, and what it takes to match them."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

Array = NDArray[Any]
# From a random generator and a shape, the elements of an input.
Maker = Callable[[np.random.Generator, list[int]], Any]

# A result matches when its largest error is at most this part of its largest magnitude.
TOLERANCE = 1e-4


def parse_extents(text: str) -> dict[str, int]:
    """From NAME=N[,NAME=N...]."""
    pairs = (pair.rsplit("=", 1) for pair in text.split(",") if pair)
    return {name: int(extent) for name, extent in pairs}


def make_inputs(
    model: Path,
    extents: Mapping[str, int],
    seed: int = 0,
    given: Mapping[str, Array] = {},
    makers: Mapping[str, Maker] = {},
) -> dict[str, Array]:
    """Seeded inputs, in the graph's order. Dynamic dimensions not among `extents` are 1.

    Floats are normal. Token ids are below 1,000, and other integers are 0 or 1. In an attention
    mask, the first row is full and each later one ends in more padding. Inputs that are `given`
    settle their own dimensions.
    """
    try:
        graph = onnx.load(model, load_external_data=False).graph
    except DecodeError:
        raise ValueError(f"{model}: is not an ONNX model") from None
    weights = {initializer.name for initializer in graph.initializer}
    random = np.random.default_rng(seed)
    inputs: dict[str, Array] = {}
    unused = set(extents)
    declared = {value.name: value.type.tensor_type.shape.dim for value in graph.input}
    for name, array in given.items():
        if name not in declared.keys() - weights:
            raise ValueError(f"{model}: no input is named {name}")
        pairs = zip(declared[name], array.shape, strict=False)
        extents = {**extents, **{d.dim_param: extent for d, extent in pairs if d.dim_param}}
    for value in graph.input:
        if value.name in weights:
            continue
        tensor = value.type.tensor_type
        unused -= {dimension.dim_param for dimension in tensor.shape.dim}
        shape = [
            d.dim_value if d.HasField("dim_value") else extents.get(d.dim_param, 1)
            for d in tensor.shape.dim
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        elements: Array
        if value.name in given:
            elements, dtype = given[value.name], given[value.name].dtype
        elif value.name in makers:
            elements = makers[value.name](random, shape)
        elif value.name == "attention_mask" and len(shape) == 2:
            lengths = np.linspace(shape[1], 0, shape[0], endpoint=False)
            elements = np.arange(shape[1]) < lengths[:, None]
        elif dtype.kind in "biu":
            elements = random.integers(0, 1000 if value.name.endswith("input_ids") else 2, shape)
        else:
            elements = random.standard_normal(shape)
        inputs[value.name] = np.asarray(elements, dtype)
    if unused:
        raise ValueError(f"{model}: no input has a dimension named {min(unused)}")
    return inputs


def expected_outputs(
    model: Path, inputs: Mapping[str, Array], kept: Sequence[str] = ()
) -> list[Array]:
    """ONNX Runtime's, with graph optimisation off: some of its rewrites have changed answers.

    The values named in `kept` follow the model's outputs.
    """
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    source: Path | bytes = model
    if kept:
        proto = onnx.load(model, load_external_data=False)
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in kept)
        source = proto.SerializeToString()
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(model.absolute().parent))
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return list(session.run(None, dict(inputs)))


def relative_error(actual: Array, expected: Array) -> float:
    """The largest error, as a part of the largest expected magnitude.

    Infinite if the types, the shapes, any integer, or any value that is not finite differ.
    """
    if actual.dtype != expected.dtype or actual.shape != expected.shape:
        return math.inf
    if expected.dtype.kind in "biu":
        return 0 if np.array_equal(actual, expected) else math.inf
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(actual) & np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    error = float(np.abs(actual[finite] - expected[finite]).max(initial=0))
    largest = float(np.abs(expected[finite]).max(initial=0))
    if largest == 0:
        return 0 if error == 0 else math.inf
    return error / largest


def worst_error(actual: list[Array], expected: list[Array]) -> float:
    """The largest relative_error among a model's outputs. They match if it is within TOLERANCE."""
    if len(actual) != len(expected):
        return math.inf
    return max(map(relative_error, actual, expected), default=0)
