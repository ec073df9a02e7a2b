"""--weights and --arithmetic, beside the compiler's other features."""

import numpy as np
import onnx
import pytest
import safetensors.numpy

from benchmarks import reference
from tests.onnx.graphs import Input, integers, make_model, weights

# With the bytes of a weight, and the most error.
FLAGS = [("--weights=f16", 2, 1e-3), ("--weights=int8", 1, 2e-2), ("--arithmetic=bf16", 2, 1e-2)]
TABLE = weights(9000, 64)
TOKENS = {"i": np.int64([0, 8999, -1, 17, 5])}
TIED = "h = Gather(w, i); y = Gemm<transB=1>(h, w)"


def error_from(model, inputs, actual):
    expected = reference.expected_outputs(model.SerializeToString(), inputs)
    return reference.worst_error(actual, expected)


@pytest.mark.parametrize(("flag", "size", "most"), FLAGS)
def test_weights_shrink_to_fit_a_budget(compile_model, run_module, error_of, flag, size, most):
    model = make_model("y = MatMul(x, w)", x=(1, 1024), w=weights(1024, 1024))
    device = f"--device=cpu,budget={size * 1024 + 300}KiB"
    module = compile_model(model, flag, device)
    inputs = {"x": weights(1024)[None]}
    assert 0 < error_from(model, inputs, run_module(module, inputs)) < most
    source = module.with_suffix(".onnx")
    assert "budget" in error_of("plait-compile", source, device, "-o", "/dev/null")


MATRIX = weights(700, 301)
SCALED = {"q": np.int8(MATRIX * 25), "x": (3, 700)}


@pytest.mark.parametrize(
    ("nodes", "values", "size"),
    [
        ("y = MatMul(x, w)", {"x": Input((3, 700), "float16"), "w": np.float16(MATRIX)}, 2),
        ("w = DequantizeLinear(q, s); y = MatMul(x, w)", SCALED | {"s": MATRIX[0]}, 1),
        ("w = DequantizeLinear<axis=0>(q, s); y = MatMul(x, w)", SCALED | {"s": MATRIX[:, 0]}, 4),
    ],
)
def test_a_models_own_narrow_weights_stay_so(compile_model, run_module, kind, nodes, values, size):
    model = make_model(nodes, **values)
    module = compile_model(model, f"--device={kind}")
    inputs = {"x": weights(3, 700).astype(np.float16 if size == 2 else np.float32)}
    assert error_from(model, inputs, run_module(module, inputs)) < (1e-3 if size == 2 else 1e-5)
    assert size <= module.stat().st_size / MATRIX.size < size + 1


@pytest.mark.parametrize(("flag", "size", "most"), FLAGS[:2])
def test_a_tied_table_is_narrow_for_both_uses(compile_model, run_module, flag, size, most):
    model = make_model(TIED, i=integers(0, 9000, "n"), w=TABLE)
    module = compile_model(model, flag)
    assert 0 < error_from(model, TOKENS, run_module(module, TOKENS)) < most
    assert module.stat().st_size < 2.2 * size * TABLE.size


@pytest.mark.parametrize(("flag", "size", "most"), FLAGS)
def test_parameters_are_narrowed_at_load(
    compile_model, run_module, kind, tmp_path, flag, size, most
):
    file = tmp_path / "weights.safetensors"
    model = make_model(TIED, i=integers(0, 9000, "n"), w=np.ones_like(TABLE))
    module = compile_model(model, flag, f"--device={kind}", f"--export-parameters={file}")
    tuned = TABLE * np.float32(1e6)
    safetensors.numpy.save_file({"w": tuned}, file)
    actual = run_module(module, TOKENS, f"--parameters={file}")
    assert (
        1e-5 < error_from(make_model(TIED, i=integers(0, 1, "n"), w=tuned), TOKENS, actual) < most
    )


@pytest.mark.parametrize("flag", [flag for flag, _, _ in FLAGS])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_parameter_that_is_not_finite_shows(compile_model, run_module, tmp_path, flag, bad):
    file = tmp_path / "weights.safetensors"
    matrix = weights(128, 128)
    model = make_model("y = MatMul(x, w)", x=(2, 128), w=matrix)
    module = compile_model(model, flag, f"--export-parameters={file}")
    matrix[5, 7] = bad
    safetensors.numpy.save_file({"w": matrix}, file)
    (y,) = run_module(module, {"x": weights(2, 128)}, f"--parameters={file}")
    assert np.argwhere(~np.isfinite(y)).tolist() == [[0, 7], [1, 7]]


@pytest.mark.parametrize("flag", [flag for flag, _, _ in FLAGS])
def test_winograd_keeps_its_weights_exact(compile_model, run_module, flag):
    model = make_model("y = Conv(x, w)", x=(1, 64, 40, 40), w=weights(64, 64, 3, 3))
    inputs = {"x": weights(64, 40, 40)[None]}
    assert error_from(model, inputs, run_module(compile_model(model, flag), inputs)) < 2e-5
    direct = compile_model(model, flag, "--no-winograd")
    assert 2e-5 < error_from(model, inputs, run_module(direct, inputs)) < 2e-2


@pytest.mark.parametrize("flag", [flag for flag, _, _ in FLAGS])
def test_a_plan_remembers_the_flag(compile_model, tmp_path, flag):
    model = make_model(TIED, i=integers(0, 9000, "n"), w=TABLE)
    onnx.save(model, tmp_path / "model.onnx")
    plan = tmp_path / "plan.json"
    first = compile_model(tmp_path / "model.onnx", flag, f"--write-plan={plan}")
    again = compile_model(tmp_path / "model.onnx", f"--placement={plan}")
    assert first.read_bytes() == again.read_bytes()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--weights=int4"], 'expected f32, f16 or int8, got "int4"'),
        (["--arithmetic=f16"], 'expected f32 or bf16, got "f16"'),
        (["--arithmetic=bf16", "--weights=int8"], "cannot be combined with --weights"),
    ],
)
def test_other_choices_are_refused(error_of, affine_onnx, flags, message):
    assert message in error_of("plait-compile", affine_onnx, *flags, "-o", "/dev/null")
