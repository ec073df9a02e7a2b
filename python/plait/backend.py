"""Plait as an ONNX backend, which onnx.backend.test can drive. It needs the package onnx."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import plait

__all__ = [
    "Backend",
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


def _device_spec(device: str) -> str:
    """ONNX's "CUDA:1" is our "cuda:1"."""
    return device.lower()


def _array(value: Any) -> Any:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


class PreparedModel(base.BackendRep):
    """What `prepare` gives."""

    def __init__(self, function: plait.Function, /) -> None:
        self._function = function

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """Takes a list, a dict or one array. The results go by position and by name."""
        if isinstance(inputs, Mapping):
            results = self._function({name: _array(value) for name, value in inputs.items()})
        else:
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            results = self._function(*map(_array, values))
        if isinstance(results, plait.Results):
            return results
        names = [info.name for info in self._function.signature.outputs]
        return base.namedtupledict("Results", names)(*[results][: len(names)])


class Backend(base.Backend):
    """Its devices are "CPU", "CUDA" and "VULKAN", each with an optional ":INDEX"."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind, _, index = _device_spec(device).partition(":")
        wanted = f"{kind}:{index or 0}"
        return any(each.spec.partition(",")[0] == wanted for each in plait.devices())

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **options: Any) -> PreparedModel:
        """`options` are those of plait.compile."""
        # The test runner passes a case's tolerances on.
        options = {name: value for name, value in options.items() if name not in ("rtol", "atol")}
        spec = _device_spec(device)
        module = plait.compile(model, device=spec.partition(":")[0], **options)
        return PreparedModel(plait.Context(module, device=spec).main)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, at `opset_version` or else at the newest."""
        names = [name for name in node.input if name]
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(_array(given[name])) for name in names}
        declared = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in arrays.items()
        ]
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        newest = 1 if node.domain else onnx.defs.onnx_opset_version()
        opset = onnx.helper.make_opsetid(node.domain, options.pop("opset_version", newest))
        graph = onnx.helper.make_graph([node], node.op_type, declared, outputs)
        model = onnx.helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **options).run(arrays)


# The module itself serves as the backend too, as is the custom.
is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
