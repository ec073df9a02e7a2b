"""Small ONNX models, from nodes in ONNX's text syntax and a keyword for each value that they read.

    make_model("y = Gather<axis=1>(x, i)", x=("n", 5), i=[0, -1])

A tuple is the shape of an f32 input, in which a string is a dynamic dimension. An Input has another
type or range. Anything else is an initializer: integers are i64 and floats f32, unless an array
says otherwise. The outputs are the values whose names start with y.
"""

from dataclasses import dataclass

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper


@dataclass(frozen=True)
class Input:
    """Its elements are uniform in [low, high)."""

    shape: tuple
    dtype: str = "float32"
    low: float = -3
    high: float = 3

    def make(self, extents, random):
        shape = [extents.get(extent, extent) for extent in self.shape]
        elements = random.uniform(self.low, self.high, shape)
        return np.asarray(elements if "float" in self.dtype else np.floor(elements), self.dtype)


def positive(*shape):
    return Input(shape, low=0.1)


def integers(low, high, *shape, dtype="int64"):
    return Input(shape, dtype, low, high)


def booleans(*shape):
    return Input(shape, "bool", 0, 2)


def weights(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape, np.float32)


def inputs_among(values):
    inputs = {name: Input(v) if isinstance(v, tuple) else v for name, v in values.items()}
    return {name: value for name, value in inputs.items() if isinstance(value, Input)}


def as_array(value):
    array = np.asarray(value)
    is_python_float = array.dtype == np.float64 and not isinstance(value, np.ndarray)
    return array.astype(np.float32) if is_python_float else array


def make_model(nodes, opset=21, **values):
    """Nodes are parted by semicolons, and each is named after its first output."""
    inputs = inputs_among(values)
    graph = onnx.GraphProto(name="test")
    for text in nodes.split(";"):
        node = onnx.parser.parse_node(text)
        node.name = node.output[0]
        graph.node.append(node)
        graph.output.extend(onnx.ValueInfoProto(name=n) for n in node.output if n.startswith("y"))
    for name, value in values.items():
        if name in inputs:
            element = helper.np_dtype_to_tensor_dtype(np.dtype(inputs[name].dtype))
            graph.input.append(helper.make_tensor_value_info(name, element, inputs[name].shape))
        else:
            graph.initializer.append(numpy_helper.from_array(as_array(value), name))
    opsets = {node.domain: 1 for node in graph.node} | {"": opset}
    imports = [helper.make_opsetid(*entry) for entry in sorted(opsets.items())]
    return helper.make_model(graph, ir_version=11, opset_imports=imports)


def pin(model, **stages):
    """Gives the nodes with these names a pipeline_stage."""
    model.configuration.add(name="pipeline", num_devices=max(stages.values()) + 1)
    nodes = {node.name: node for node in model.graph.node}
    for name, stage in stages.items():
        nodes[name].device_configurations.add(configuration_id="pipeline", pipeline_stage=stage)
    return model
