"""A slice of ONNX's node tests, held to the table in the docs. scripts/node-tests runs them all."""

import random

import pytest

from tests.onnx.suite import table
from tests.onnx.suite.cases import load_cases
from tests.onnx.suite.verdicts import FAILED, LISTED, PASSED, REFUSED, judge

PASSES = table.read_passes()
# Each operator runs on one device. lavapipe is slow to start.
TURNS = ("cpu", "cuda", "cpu", "vulkan", "cpu", "cuda")


@pytest.fixture(scope="module")
def cases():
    return load_cases()


@pytest.mark.parametrize(("turn", "operator"), list(enumerate(PASSES)), ids=list(PASSES))
def test_a_case_of_each_operator(cases, device_flags, turn, operator):
    kind = TURNS[turn % len(TURNS)]
    device_flags(kind)
    own = [case for case in cases if case.operator == operator]
    random.Random(turn).shuffle(own)
    passes = PASSES[operator][kind]
    # If the table is right, these cannot all fall short.
    verdicts = (judge(case, kind) for case in own[: len(own) - passes + 1])
    if passes == 0:
        assert next(verdicts).outcome in (REFUSED, LISTED)
        return
    for verdict in verdicts:
        assert verdict.outcome != FAILED, verdict.reason
        if verdict.outcome == PASSED:
            return
    pytest.fail(f"fewer than {passes} cases of {operator} pass on {kind}")


def test_the_table_has_every_operator(cases):
    assert set(PASSES) == {case.operator for case in cases}
