"""How a model may be put together and stored, and what a user is told about one that is wrong."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper

from tests.onnx.graphs import integers, make_model, weights


@pytest.fixture
def refusal(error_of, tmp_path):
    """refusal(model or bytes, flags...) gives what plait-compile says after the model's path."""

    def run(model, *flags):
        path, module = tmp_path / "model.onnx", tmp_path / "model.plait"
        if model is not None:
            path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        message = error_of("plait-compile", path, "-o", module, *flags)
        assert not module.exists()
        assert message.startswith(f"{path}: ")
        return message.removeprefix(f"{path}: ")

    return run


@pytest.fixture
def failure(compile_model, error_of, tmp_path, kind):
    """failure(model, inputs...) gives what plait-run-module says."""

    def run(model, *inputs):
        result = tmp_path / "result.npy"
        module = compile_model(model, f"--device={kind}")
        flags = [f"--module={module}", f"--output=@{result}"]
        message = error_of("plait-run-module", *flags, *(f"--input={value}" for value in inputs))
        assert not result.exists()
        return message

    return run


def test_external_data(compile_model, run_module, tmp_path):
    model = make_model("p = Mul(x, a); y = Add(p, b)", x=(3,), a=weights(3), b=weights(2, 3))
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    module = compile_model(path)
    (tmp_path / "weights.bin").unlink()
    [y] = run_module(module, {"x": np.ones(3, np.float32)})
    np.testing.assert_allclose(y, weights(3) + weights(2, 3))


def sparse_model(indices):
    model = make_model("y = Add(x, w)", x=(2, 3))
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    positions = numpy_helper.from_array(np.int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, positions, [2, 3]))
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializer(results_on, indices):
    assert results_on([], sparse_model(indices), x=np.ones((2, 3))) == [[[1, 6, 1], [1, 1, 8]]]


def test_sparse_index_out_of_range(refusal):
    message = refusal(sparse_model([[0, 3], [1, 2]]))
    assert 'initializer "w": index 3 is out of range for a sparse f32[2, 3]' in message


def test_outputs_that_are_inputs_initializers_or_repeated(results_of):
    model = make_model("y = Neg(x)", x=(2,), k=[7.0])
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in ("x", "k", "y"))
    assert results_of(model, x=[1, 2]) == [[-1, -2], [1, 2], [7], [-1, -2]]


def test_functions_with_attributes(results_of):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18, "local": 1]>
        graph (float[2] x) => (float[2] y, float[2] z) {
            y = local.Twice<slope=0.5>(x)
            z = local.Twice(x)
        }
        <domain: "local", opset_import: ["local": 1]>
        Twice<slope>(a) => (c) {
            b = local.Leak<k: float = @slope>(a)
            c = local.Leak<k: float = @slope>(b)
        }
        <domain: "local", opset_import: ["": 18]>
        Leak<k: float = 2.0>(a) => (b) { b = LeakyRelu<alpha: float = @k>(a) }""")
    assert results_of(model, x=[-4, 4]) == [[-1, 4], [-16, 4]]


def test_missing_file(refusal):
    assert refusal(None) == "cannot open: No such file or directory"


def test_truncated_file(refusal):
    whole = make_model("y = Add(x, w)", x=(9,), w=weights(9)).SerializeToString()
    assert refusal(whole[: len(whole) // 2]) == "this ONNX model is cut short or damaged"


@pytest.mark.parametrize(
    ("contents", "kind"),
    [
        (b"", "an empty file"),
        (b"\x93NUMPY\x01\x00", "a NumPy array"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html></html>", "an HTML page"),
        (b"hello\n", "not an ONNX model"),
    ],
)
def test_wrong_kind_of_file(refusal, contents, kind):
    assert kind in refusal(contents)


def test_all_unsupported_operators_are_listed(refusal):
    nodes = "a = StringSplit(x); b = my.domain.Magic(a); c = Relu(b); y = StringSplit(c)"
    assert refusal(make_model(nodes, x=(2,))) == (
        "unsupported operators: StringSplit (2 nodes), my.domain.Magic (1 node)"
    )


def test_shapes_that_never_fit(refusal):
    model = make_model("y = MatMul(x, w)", x=("batch", 128, 384), w=(512, 384))
    assert refusal(model) == (
        'node "y" (MatMul): inner dimensions differ: [batch, 128, 384] x [512, 384]'
    )


def test_unknown_dimension_name(refusal):
    message = refusal(make_model("y = Neg(x)", x=("batch",)), "--dim=btach=2")
    assert 'no input has a dimension named "btach" (did you mean "batch"?)' in message


def test_shapes_that_do_not_fit_at_run_time(failure):
    model = make_model("y = Add(a, b)", a=("n",), b=("m",))
    assert 'node "y" (Add): shapes do not broadcast: [2] and [3]' in failure(
        model, "2xf32", "3xf32"
    )


@pytest.mark.parametrize("index", [5, -6, 2**62])
def test_index_out_of_range(failure, index):
    model = make_model("y = Gather(x, i)", x=(5,), i=integers(0, 1, 2))
    message = failure(model, "5xf32", f"2xi64=0 {index}")
    assert 'node "y" (Gather): an index is out of range for axis 0 of [5]' in message


@pytest.mark.parametrize("index", [5, -6, 2**63 - 1])
def test_write_out_of_range(failure, index):
    nodes = "y = ScatterElements(x, i, u)"
    model = make_model(nodes, x=(5,), i=integers(0, 5, 2), u=(2,))
    message = failure(model, "5xf32", f"2xi64=0 {index}", "2xf32")
    assert 'node "y" (ScatterElements): an index is out of range for [5]' in message


def test_integer_division_by_zero(failure):
    model = make_model("y = Div(a, a)", a=integers(0, 1, 3))
    assert 'node "y" (Div): integer division by zero' in failure(model, "3xi64=1 0 2")
