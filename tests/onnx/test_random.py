"""The random operators: their distributions, and what their streams depend on."""

import math

import numpy as np
import pytest

from tests.onnx.graphs import booleans, make_model

COUNT = 40_000
CHANCES = np.float32([0.0, 0.1, 0.0, 0.6, 0.3])
MODEL = make_model(
    f"y = RandomUniform<shape=[{COUNT}], low=-1.0, high=3.0>(); y1 = RandomUniformLike(x);"
    "y2 = RandomNormalLike<mean=2.0, scale=3.0>(x); y3 = Bernoulli(x);"
    f"logits = Log(chances); y4 = Multinomial<sample_size={COUNT}>(logits);"
    "y5, y6 = Dropout(x, ratio, trains); y7 = RandomUniformLike<seed=4.0>(x)",
    x=("n",),
    chances=CHANCES[None],
    ratio=0.2,
    trains=booleans(),
)
INPUTS = {"x": np.full(COUNT, 0.25, np.float32), "trains": np.array(True)}
# A fair sample's distribution is further than this from the true one once in a million times.
DISTANCE = math.sqrt(math.log(2e6) / (2 * COUNT))


def distance_from_uniform(values):
    return np.abs(np.sort(values) - np.linspace(0, 1, len(values))).max()


def are_unrelated(a, b):
    return abs(np.corrcoef(a, b)[0, 1]) < 5 / math.sqrt(len(a))


@pytest.fixture(scope="module")
def module(compile_model):
    return compile_model(MODEL)


def test_distributions(module, run_module):
    wide, unit, normal, trials, samples, dropped, kept, _ = run_module(module, INPUTS)
    assert distance_from_uniform((wide + 1) / 4) < DISTANCE
    assert distance_from_uniform(unit) < DISTANCE
    below = [(1 + math.erf((value - 2) / 3 / math.sqrt(2))) / 2 for value in normal]
    assert distance_from_uniform(below) < DISTANCE
    assert abs(trials.mean() - 0.25) < DISTANCE
    shares = np.bincount(samples[0], minlength=len(CHANCES)) / COUNT
    assert np.abs(shares - CHANCES).max() < DISTANCE
    assert not shares[CHANCES == 0].any()
    assert abs(kept.mean() - 0.8) < DISTANCE
    np.testing.assert_allclose(dropped, kept * 0.25 / 0.8, rtol=1e-6)
    assert are_unrelated(wide, unit)
    assert are_unrelated(unit[1:], unit[:-1])


def test_dropout_keeps_all_unless_it_trains(module, run_module):
    dropped, kept = run_module(module, INPUTS | {"trains": np.array(False)})[5:7]
    assert kept.all()
    assert (dropped == INPUTS["x"]).all()


def test_a_nodes_seed_replaces_that_of_the_context(module, run_module):
    first, second = (run_module(module, INPUTS, f"--seed={seed}") for seed in (1, 2))
    assert are_unrelated(first[1], second[1])
    assert (first[7] == second[7]).all()


def test_a_seed_gives_one_stream_anywhere(module, compile_model, run_module, device_flags, kind):
    expected = run_module(module, INPUTS, "--seed=7")
    for flags in (device_flags(kind), [*device_flags("cpu", kind), "--placement=random:1"]):
        actual = run_module(compile_model(MODEL, *flags), INPUTS, "--seed=7")
        for position in (0, 1, 3, 6, 7):
            assert (actual[position] == expected[position]).all()
        np.testing.assert_allclose(actual[2], expected[2], atol=1e-3)


def test_each_trip_draws_anew(compile_model, run_module):
    model = make_model(
        "y = Loop<body=g(int64 i, bool go) => (bool again, v) {again = Identity(go) "
        "v = RandomNormal<shape=[4000], seed=1.0>()}>(trips, yes)",
        trips=2,
        yes=True,
    )
    assert are_unrelated(*run_module(compile_model(model), {})[0])
