"""ONNX's node tests, which the installed onnx package generates once, as files in the cache."""

import fcntl
import json
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from benchmarks import models

INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
CORE_TYPES = {
    getattr(TensorProto, name)
    for name in ("BOOL", "FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE", *INTEGERS)
}


@dataclass(frozen=True)
class Case:
    name: str
    # The one under test, even where the model spells out its function body.
    operator: str
    # Whether it has only the default domain, and only tensors of CORE_TYPES as inputs and outputs.
    is_core: bool
    rtol: float
    atol: float
    # For each call, its numbers of inputs and of outputs. Empty unless they are all tensors.
    calls: list[list[int]]

    @property
    def model(self):
        return folder() / self.name / "model.onnx"

    def file(self, call, role, position):
        return folder() / self.name / f"{call}-{role}-{position}.pb"


def folder():
    return models.cache_folder() / "node-tests" / onnx.__version__


def write_case(test, operator, into):
    graph = test.model.graph
    types = [value.type for value in (*graph.input, *graph.output)]
    are_tensors = all(each.HasField("tensor_type") for each in types)
    is_core = (
        are_tensors
        and all(each.tensor_type.elem_type in CORE_TYPES for each in types)
        and all(node.domain in ("", "ai.onnx") for node in graph.node)
    )
    data_sets = test.data_sets if are_tensors else []
    calls = [[len(inputs), len(outputs)] for inputs, outputs in data_sets]
    case = Case(test.name, operator, is_core, test.rtol, test.atol, calls)
    (into / case.name).mkdir()
    onnx.save(test.model, into / case.name / case.model.name)
    for call, data_set in enumerate(data_sets):
        for role, values in zip(("input", "output"), data_set, strict=True):
            for position, value in enumerate(values):
                is_proto = isinstance(value, TensorProto)
                tensor = value if is_proto else numpy_helper.from_array(np.asarray(value))
                onnx.save_tensor(tensor, into / case.name / case.file(call, role, position).name)
    return case


def generate(into: Path):
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The cases overflow on purpose.
        tests = {test.name: test for test in load_model_tests(kind="node")}
    into.mkdir()
    cases = []
    for name, test in sorted(tests.items()):
        node = tests.get(name.partition("_expanded")[0], test).model.graph.node[-1]
        operator = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
        cases.append(write_case(test, operator, into))
    (into / "cases.json").write_text(json.dumps([asdict(case) for case in cases]))


def load_cases():
    """All of them, sorted by name."""
    folder().parent.mkdir(parents=True, exist_ok=True)
    with (folder().parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder().exists():
            with models.whole_or_not_at_all(folder()) as scratch:
                generate(scratch)
    return [Case(**fields) for fields in json.loads((folder() / "cases.json").read_text())]
