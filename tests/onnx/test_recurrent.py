"""RNN, GRU and LSTM against ONNX Runtime."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from benchmarks import reference
from tests.onnx.graphs import Input, inputs_among, integers, make_model, weights

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
WIDTH, HIDDEN = 3, 5
# Steps and batch.
EXTENTS = ({"n": 7, "m": 3}, {"n": 1, "m": 1})
BOTH = 'direction="bidirectional"'


def layer(operator, attributes="", arguments="b, , h", **values):
    directions = 2 if BOTH in attributes else 1
    rows = GATES[operator] * HIDDEN
    outputs = "y, y_h, y_c" if operator == "LSTM" else "y, y_h"
    attributes = ", ".join(filter(None, [f"hidden_size={HIDDEN}", attributes]))
    state = Input((directions, "m", HIDDEN), low=-1, high=1)
    optional = {
        "b": weights(directions, 2 * rows),
        "p": weights(directions, 3 * HIDDEN),
        "h": state,
        "c": state,
    }
    values = {
        "x": ("n", "m", WIDTH),
        "w": weights(directions, rows, WIDTH) / 2,
        "r": weights(directions, rows, HIDDEN) / 2,
        **{name: value for name, value in optional.items() if name in arguments.split(", ")},
        **values,
    }
    return f"{outputs} = {operator}<{attributes}>(x, w, r, {arguments})", values


# fmt: off
LAYERS = [
    layer("RNN", BOTH + ', activations=["Relu", "ScaledTanh"], activation_alpha=[0.5], '
          "activation_beta=[2.0]"),
    layer("GRU", 'direction="reverse", clip=0.7'),
    layer("GRU", BOTH + ", linear_before_reset=1", "b, lengths, h", x=(6, "m", WIDTH),
          lengths=integers(0, 7, "m", dtype="int32")),
    layer("LSTM", BOTH + ", clip=1.5", "b, lengths, h, c, p", x=(18, "m", WIDTH),
          lengths=integers(0, 19, "m", dtype="int32")),
    layer("LSTM", 'input_forget=1, activations=["HardSigmoid", "Softsign", "LeakyRelu"], '
          "activation_alpha=[0.3, 0.1], activation_beta=[0.4]", "b"),
    layer("LSTM", "", "b, , h, c", x=(1, "m", WIDTH)),
]
# fmt: on


@pytest.mark.parametrize(("nodes", "values"), LAYERS, ids=[nodes for nodes, _ in LAYERS])
def test_matches_onnx_runtime(check, nodes, values):
    check(nodes, extents=EXTENTS, **values)


def test_the_batch_may_come_first(compile_model, run_module):
    nodes, values = layer("GRU", "layout=1", "b", x=(3, 7, WIDTH))
    model = make_model(nodes, **values)
    inputs = {"x": inputs_among(values)["x"].make({}, np.random.default_rng(0))}
    actual = run_module(compile_model(model), inputs)
    expected = ReferenceEvaluator(model).run(None, inputs)
    assert reference.worst_error(actual, expected) <= reference.TOLERANCE


def test_no_steps_leave_the_state(compile_model, run_module, kind):
    nodes, values = layer("RNN")
    module = compile_model(make_model(nodes, **values), f"--device={kind}")
    state = weights(1, 2, HIDDEN)
    outputs, last = run_module(module, {"x": np.zeros((0, 2, WIDTH), np.float32), "h": state})
    assert (outputs.shape, last.tolist()) == ((0, 1, 2, HIDDEN), state.tolist())


def test_a_length_beyond_the_sequence_names_the_node(compile_model, error_of):
    nodes, values = layer("RNN", "", "b, lengths", lengths=integers(0, 1, "m", dtype="int32"))
    module = compile_model(make_model(nodes, **values))
    inputs = (f"--input=2x1x{WIDTH}xf32=1", "--input=1xi32=3")
    message = error_of("plait-run-module", f"--module={module}", *inputs)
    assert 'node "y" (RNN): sequence_lens is out of range' in message


@pytest.mark.parametrize(
    ("first", "is_batch"), [("Relu", False), ("Transpose<perm=[1,0,2]>", True)]
)
def test_a_leading_time_axis_is_not_taken_for_a_batch(compile_model, first, is_batch):
    nodes = f"a = {first}(x); y = RNN<hidden_size={HIDDEN}>(a, w, r)"
    values = {"w": weights(1, HIDDEN, WIDTH), "r": weights(1, HIDDEN, HIDDEN)}
    model = make_model(nodes, x=("n", "m", WIDTH), **values)
    text = compile_model(model, "--stop-after=import").read_text()
    assert (" typical 1\n" in text) == is_batch
