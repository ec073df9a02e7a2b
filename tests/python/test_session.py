"""InferenceSession beside ONNX Runtime's own, and the ONNX backend."""

import dataclasses
import pickle
import queue
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import plait
import pytest
from numpy.testing import assert_array_equal

MODEL = """
<ir_version: 8, opset_import: ["" : 17], producer_name: "a test", model_version: 3,
 doc_string: "adds", metadata_props: ["names": "cat,dog"]>
adder (float[batch, 2] x, float[?, 1] y, int64 n)
    => (float[batch, 2] sum, bool[?, ?] any, double z) {
  sum = Add(x, x)
  any = IsNaN(y)
  z = Cast<to = 11>(n)
}
"""
FEED = {"x": np.ones((3, 2), np.float32), "y": np.ones((4, 1), np.float32), "n": np.array(7)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("session") / "model.onnx"
    onnx.save(onnx.parser.parse_model(MODEL), path)
    return path


def on_both(script, model):
    """Runs a script with each package as `ort`. They must give the same."""
    ours, theirs = (script(ort, model) for ort in (plait, onnxruntime))
    assert repr(ours) == repr(theirs)


def describing(ort, model):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    meta = session.get_modelmeta()
    return (
        [(it.name, it.type, it.shape) for it in session.get_inputs() + session.get_outputs()],
        [getattr(meta, field.name) for field in dataclasses.fields(plait.ModelMetadata)],
        session.get_providers(),
        session.get_provider_options(),
    )


def test_a_session_may_be_pickled(model):
    options = plait.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 3)
    session = plait.InferenceSession(model, options, providers="CPUExecutionProvider")
    copy = pickle.loads(pickle.dumps(session))
    assert copy.get_inputs()[0].shape == [3, 2]
    assert_array_equal(copy.run(["sum"], FEED), [2 * FEED["x"]])


def test_slips_are_named(model):
    session = plait.InferenceSession(model)
    with pytest.raises(TypeError, match=r"a list, such as \['sum'\]"):
        session.run("sum", FEED)
    with pytest.raises(TypeError, match="a dict by name, not list"):
        session.run(None, [*FEED.values()])
    with pytest.raises(TypeError, match="SessionOptions, not list"):
        plait.InferenceSession(model, ["CPUExecutionProvider"])
    with pytest.raises(ValueError, match="one dict for each"):
        plait.InferenceSession(model, providers=["CPUExecutionProvider"], provider_options=[{}, {}])


def test_overriding_an_initializer_is_refused_with_the_remedy():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        scale (float[1] x, float[1] w = {2}) => (float[1] y) { y = Mul(x, w) }""")
    feed = {"x": np.float32([3]), "w": np.float32([5])}
    session = plait.InferenceSession(model.SerializeToString())
    assert_array_equal(session.run(None, {"x": feed["x"]}), [[6]])
    with pytest.raises(plait.UnsupportedError, match=r"initializer 'w'.*graph\.initializer"):
        session.run(None, feed)
    del model.graph.initializer[:]
    assert_array_equal(plait.InferenceSession(model.SerializeToString()).run(None, feed), [[15]])


def fixing_a_dimension(ort, model):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 3)
    options.add_free_dimension_override_by_name("absent", 3)
    session = ort.InferenceSession(model.read_bytes(), sess_options=options)
    return session.get_inputs()[0].shape, session.get_outputs()[0].shape


def running(ort, model):
    session = ort.InferenceSession(model)
    wrapped = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in FEED.items()}
    return [
        session.run(None, FEED),
        session.run([], FEED),
        session.run(["z", "sum"], FEED | {"x": [[1, 2]]}),
        session.run(output_names=["z"], input_feed=FEED, run_options=ort.RunOptions()),
        session.run(["z"], wrapped),
        [
            (it.numpy(), it.shape(), it.data_type())
            for it in session.run_with_ort_values([], wrapped)
        ],
    ]


def running_without_blocking(ort, model):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session, ended = ort.InferenceSession(model, options), queue.Queue()
    session.run_async(["sum"], FEED, lambda *arguments: ended.put(arguments), "mine")
    return ended.get(timeout=60)


def binding(ort, model):
    session = ort.InferenceSession(model)
    bound = session.io_binding()
    bound.bind_cpu_input("x", FEED["x"])
    bound.bind_ortvalue_input("n", ort.OrtValue.ortvalue_from_numpy(FEED["n"]))
    bound.bind_input("y", "cpu", 0, np.float32, (4, 1), FEED["y"].ctypes.data)
    total = ort.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32)
    bound.bind_output("z")
    bound.bind_ortvalue_output("sum", total)
    session.run_with_iobinding(bound)
    return bound.copy_outputs_to_cpu(), bound.get_outputs()[0].device_name(), total.numpy().copy()


@pytest.mark.parametrize(
    "script", [describing, fixing_a_dimension, running, running_without_blocking, binding]
)
def test_a_script_switches_by_its_import(script, model):
    on_both(script, model)


def test_mistakes_are_named(model):
    session = plait.InferenceSession(model)
    with pytest.raises(ValueError, match="is missing 'y'"):
        session.run(None, {"x": FEED["x"]})
    with pytest.raises(ValueError, match="no output 'w'; there are: sum, any, z"):
        session.run(["w"], FEED)
    with pytest.raises(ValueError, match="expected float32, got float64"):
        session.run(None, FEED | {"x": np.ones((1, 2))})
    with pytest.raises(AttributeError):
        plait.SessionOptions().intra_threads = 1
    with pytest.raises(plait.CompileError):
        plait.InferenceSession(b"no model")


def test_options_are_honoured_or_refused(model):
    options = plait.SessionOptions(intra_op_num_threads=1)
    assert "threads=1" in plait.InferenceSession(model, options)._context.devices[0].spec
    options.optimized_model_filepath = "optimized.onnx"
    with pytest.raises(NotImplementedError, match="optimized_model_filepath"):
        plait.InferenceSession(model, options)
    with pytest.raises(NotImplementedError, match="set_denormal_as_zero"):
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
    run_options = plait.RunOptions()
    run_options.terminate = True
    with pytest.raises(plait.CancelledError, match="terminate"):
        plait.InferenceSession(model).run(None, FEED, run_options)


def test_profiling_writes_a_trace(model, tmp_path):
    options = plait.SessionOptions(enable_profiling=True, profile_file_prefix=f"{tmp_path}/run")
    session = plait.InferenceSession(model, options)
    session.run(None, FEED)
    assert '"dispatch"' in Path(session.end_profiling()).read_text()


def test_the_first_provider_that_is_present_is_used(model, kind):
    name = {"cpu": "CPU", "vulkan": "Vulkan", "cuda": "CUDA"}[kind] + "ExecutionProvider"
    providers = ["CoreMLExecutionProvider", (name, {"device_id": 0, "gpu_mem_limit": 2**30})]
    with pytest.warns(UserWarning, match="CoreMLExecutionProvider"):
        session = plait.InferenceSession(model, providers=providers)
    assert (session.get_providers()[0], session._context.devices[0].kind) == (name, kind)
    assert_array_equal(session.run(["sum"], FEED)[0], 2 * FEED["x"])
    assert plait.get_available_providers()[-1] == "CPUExecutionProvider"


def test_the_backend_runs_a_node_and_a_model(model):
    from plait import backend

    node = onnx.helper.make_node("Clip", ["x", "", "max"], ["y"])
    assert_array_equal(backend.run_node(node, [np.int32([1, 5]), np.int32(2)])["y"], [1, 2])
    assert backend.run_model(onnx.load(model), FEED)["z"] == 7
    assert not backend.supports_device("CPU:99")


@pytest.mark.slow  # Making ONNX's cases takes many seconds.
def test_onnxs_runner_drives_the_backend():
    import onnx.backend.test
    from plait import backend

    runner = onnx.backend.test.BackendTest(backend, __name__)
    runner.include(
        "test_(add|split_equal_parts_1d.*|reshape_negative_dim|if|cast_FLOAT_to_INT4)_cpu"
    )
    result = unittest.TestResult()
    runner.test_suite.run(result)
    assert result.errors + result.failures == []
    assert result.testsRun - len(result.skipped) >= 5
