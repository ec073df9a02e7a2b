"""The nodes of an ONNX model, what they depend on, and excerpts that run some of them alone."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import onnx
from onnx import external_data_helper, helper, numpy_helper

from benchmarks.reference import Array

NOT_TENSORS = {
    *(f"Sequence{verb}" for verb in ("Construct", "Empty", "Erase", "Insert", "Map")),
    *("SplitToSequence", "Optional"),
}
# Values as small as this may be axes or shapes, so an excerpt has them as constants.
SMALL = 16


def names_used_by(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and every name that its branches or its body use."""
    names = list(node.input)
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        names += [name for inner in graph.node for name in names_used_by(inner)]
        names += [output.name for output in graph.output]
    return list(dict.fromkeys(filter(None, names)))


def fits_numpy(kind: onnx.TypeProto) -> bool:
    if kind.WhichOneof("value") not in (None, "tensor_type"):
        return False
    element = kind.tensor_type.elem_type
    return not element or helper.tensor_dtype_to_np_dtype(element).isbuiltin == 1


class Graph:
    """Nodes are known by their positions, and come after those whose outputs they use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = onnx.load(path, load_external_data=False)
        self.nodes = list(self.model.graph.node)
        self.uses = [names_used_by(node) for node in self.nodes]
        self.outputs = [output.name for output in self.model.graph.output]
        self.producer = {
            name: n for n, node in enumerate(self.nodes) for name in node.output if name
        }

    def label(self, n: int) -> str:
        node = self.nodes[n]
        return f'node "{node.name or f"{node.op_type}_{n}"}" ({node.op_type})'

    def ancestors(self, names: Iterable[str], follow: Callable[[str], bool]) -> list[int]:
        """The nodes that give `names`, and those that they reach through values to `follow`."""
        found: set[int] = set()
        pending = list(names)
        while pending:
            n = self.producer.get(pending.pop())
            if n is not None and n not in found:
                found.add(n)
                pending += filter(follow, self.uses[n])
        return sorted(found)

    def keepable(self) -> list[str]:
        """The tensors that the outputs depend on and NumPy can hold, in order."""
        inferred = onnx.shape_inference.infer_shapes(self.model).graph.value_info
        unfit = {value.name for value in inferred if not fits_numpy(value.type)}
        unfit |= set(self.outputs)
        needed = self.ancestors(self.outputs, lambda _: True)
        used = {name for n in needed for name in self.uses[n]} - unfit
        return [
            name
            for n in needed
            if self.nodes[n].op_type not in NOT_TENSORS | {"Constant"}
            for name in self.nodes[n].output
            if name in used and "*" not in name
        ]

    def write_excerpt(
        self, names: list[str], known: Mapping[str, Array], path: Path
    ) -> dict[str, Array]:
        """Writes a model that computes each of `names` from the nearest `known` values.

        Gives its inputs. No node in it sees what another has made of a known value.
        """
        positions = self.ancestors(names, lambda name: name not in known)
        used = {name for n in positions for name in self.uses[n]}
        graph = onnx.GraphProto(name="excerpt")
        for n in positions:
            graph.node.append(self.nodes[n])
            outputs = graph.node[-1].output
            outputs[:] = [f"{name}'again" if name in known else name for name in outputs]
        graph.output.extend(onnx.ValueInfoProto(name=f"{name}'again") for name in names)
        graph.initializer.extend(t for t in self.model.graph.initializer if t.name in used)
        inputs = {}
        for name in sorted(used & known.keys()):
            value = known[name]
            if value.size <= SMALL:
                graph.initializer.append(numpy_helper.from_array(value, name))
            else:
                element = helper.np_dtype_to_tensor_dtype(value.dtype)
                graph.input.append(helper.make_tensor_value_info(name, element, value.shape))
                inputs[name] = value
        excerpt = helper.make_model(
            graph,
            ir_version=max(self.model.ir_version, 4),
            opset_imports=self.model.opset_import,
            functions=self.model.functions,
        )
        external_data_helper.load_external_data_for_model(excerpt, str(self.path.parent))
        onnx.save(excerpt, path, save_as_external_data=True, size_threshold=1 << 20)
        return inputs
