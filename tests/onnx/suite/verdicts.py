"""Compiles and runs one node test, and says what became of it."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from benchmarks import tools

PASSED, REFUSED, LISTED, FAILED = OUTCOMES = ("passed", "refused", "listed", "failed")

# Cases that run and give the right types and shapes, and whose elements cannot match.
CANNOT_MATCH = {
    r"test_(bernoulli|training_dropout(_default)?(_mask)?$|random|multinomial).*": (
        "The expected values come from NumPy's random stream."
    ),
    r"test_logsoftmax_small_log_probability_.*_expanded.*": (
        "The function body takes the logarithm of a sum that has rounded to 1. The expected values "
        "are those of the operator, which passes."
    ),
    r"test_dft_inverse(_opset19)?": (
        "Where the result is exactly 0, the case expects NumPy's rounding error of 1.9e-7."
    ),
    r"test_attention_4d_causal_fp16_expanded": (
        "Two elements differ by one step of f16, which is more than the tolerance. The expected "
        "values round each step of Softmax to f16, and Plait takes those in f32."
    ),
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "The case counts what `ceil_mode` reaches beyond the padding as more padding. Plait leaves "
        "it out, and gives what ONNX Runtime does."
    ),
}

# Cases whose call ends in an error that holds the given words.
CANNOT_RUN = {
    "test_affine_grid_3d_align_corners_expanded": (
        "its else_branch cannot run",
        "The sides of an `If` give different ranks, and ranks are static. The call fails, and "
        "names the node.",
    ),
}

# What the compiler says when it names an operator, a type or a kind of value that it lacks.
REFUSAL = re.compile(r"unsupported operators: |not supported")
TIME_LIMIT_S = 300


@dataclass(frozen=True)
class Verdict:
    outcome: str
    reason: str = ""


class CaseError(Exception):
    def __init__(self, outcome, reason):
        self.verdict = Verdict(outcome, reason)


def run_tool(name, *arguments):
    command = [tools.tool_path(name), *arguments]
    try:
        result = subprocess.run(
            command, capture_output=True, errors="replace", timeout=TIME_LIMIT_S, check=False
        )
    except subprocess.TimeoutExpired:
        raise CaseError(FAILED, f"{name} took over {TIME_LIMIT_S} s") from None
    if result.returncode == 0:
        return
    lines = result.stderr.strip().splitlines() or [f"{name} ended with {result.returncode}"]
    message = lines[-1].rpartition("model.onnx: ")[2]
    refuses = name == "plait-compile" and result.returncode == 2 and REFUSAL.search(message)
    raise CaseError(REFUSED if refuses else FAILED, message)


def difference(case, actual, expected):
    """Where elements differ by the rule of ONNX's own runner, or None."""
    rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
    if expected.dtype.kind in "biu":
        equal = actual == expected
    else:
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        equal = np.isclose(actual, expected, rtol, case.atol, equal_nan=True)
    if equal.all():
        return None
    first = tuple(np.argwhere(~equal)[0].tolist())
    return (
        f"{np.count_nonzero(~equal)} of {equal.size} elements differ; "
        f"at {list(first)}, expected {expected[first]:.9g}, got {actual[first]:.9g}"
    )


def check_call(case, call, module):
    inputs, outputs = case.calls[call]
    files = [module.with_name(f"{position}.pb") for position in range(outputs)]
    run_tool(
        "plait-run-module",
        f"--module={module}",
        *(f"--input=@{case.file(call, 'input', position)}" for position in range(inputs)),
        *(f"--output=@{file}" for file in files),
    )
    for position, file in enumerate(files):
        actual, expected = (
            numpy_helper.to_array(onnx.load_tensor(path))
            for path in (file, case.file(call, "output", position))
        )
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            got, wanted = (f"{array.dtype}{list(array.shape)}" for array in (actual, expected))
            raise CaseError(FAILED, f"output {position}: expected {wanted}, got {got}")
        if where := difference(case, actual, expected):
            for pattern, reason in CANNOT_MATCH.items():
                if re.fullmatch(pattern, case.name):
                    raise CaseError(LISTED, reason)
            raise CaseError(FAILED, f"output {position}: {where}")


def judge(case, kind):
    """The model is compiled as it is, for one device, so every input is given at run time."""
    with tempfile.TemporaryDirectory() as scratch:
        module = Path(scratch) / "module.plait"
        try:
            run_tool("plait-compile", case.model, "-o", module, f"--device={kind}")
            if not case.calls:
                return Verdict(FAILED, "compiles, although it takes or gives more than tensors")
            for call in range(len(case.calls)):
                check_call(case, call, module)
        except CaseError as error:
            words, reason = CANNOT_RUN.get(case.name, (None, None))
            if words and words in error.verdict.reason:
                return Verdict(LISTED, reason)
            return error.verdict
    return Verdict(PASSED)
