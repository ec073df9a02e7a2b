"""The package's own reader of ONNX files, on sound models and on damaged ones."""

import random

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from plait import _onnx_file

MODEL = """
<ir_version: 8, opset_import: ["" : 17], producer_name: "a test", model_version: 3,
 metadata_props: ["names": "cat,dog"]>
choice (float[batch, 2] x, float[?] scale, bool c) => (float[batch, 2] y) {
  y = If(c)<then_branch = a () => (float[batch, 2] p) { p = Mul(x, w) },
            else_branch = b () => (float[batch, 2] q) { q = LeakyRelu<alpha = 0.5>(x) }>
}
"""


@pytest.fixture(scope="module")
def contents():
    model = onnx.parser.parse_model(MODEL)
    weight = onnx.numpy_helper.from_array(np.float32([1]), "w")
    weight.external_data.add(key="location", value="w.bin")
    model.graph.node[0].attribute[0].g.initializer.append(weight)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([2]), "scale"))
    return model.SerializeToString()


def read_all(contents):
    model = _onnx_file.Message(contents)
    return (
        _onnx_file.external_files(model),
        _onnx_file.declared_shapes(model),
        _onnx_file.overridable_initializers(model),
        _onnx_file.metadata(model),
    )


def mutant_of(contents, chance):
    data = bytearray(contents)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data))
        match chance.randrange(4):
            case 0:
                data[at] ^= 1 << chance.randrange(8)
            case 1:
                data[at] = chance.choice(b"\0\1\x7f\x80\xff")
            case 2:
                data[at:at] = chance.randbytes(chance.randint(1, 3))
            case 3:
                data[at] ^= 2  # If it is a key, a number becomes a message, or the reverse.
    return bytes(data)


def test_a_sound_model(contents):
    files, shapes, overridable, metadata = read_all(contents)
    assert (files, overridable) == ({b"w.bin"}, {"scale"})
    assert shapes == {"x": ["batch", 2], "scale": [None], "c": [], "y": ["batch", 2]}
    assert (metadata["version"], metadata["custom_metadata_map"]) == (3, {"names": "cat,dog"})


def test_damage_raises_value_error_or_is_read_as_protobuf_reads_it(contents):
    chance = random.Random(0)
    damaged = [contents[:length] for length in range(len(contents))]
    damaged += [mutant_of(contents, chance) for _ in range(3000)]
    compared = 0
    for data in damaged:
        try:
            _, shapes, _, metadata = read_all(data)
        except ValueError:
            continue
        assert all(isinstance(n, int | str | None) for shape in shapes.values() for n in shape)
        try:
            model = onnx.ModelProto.FromString(data)
        except DecodeError:
            continue
        if model.HasField("model_version") and model.model_version >= 0:
            assert metadata["version"] == model.model_version
            compared += 1
    assert compared > 100
