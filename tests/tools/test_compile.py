"""plait-compile and plait-opt, as people use them. test_errors.py has the damaged files."""

import os
import pty
import select
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

TWO_DEVICES = ("--device=cpu", "--device=far=cpu,memory=private")
WEIGHTS = np.random.default_rng(0).standard_normal((2, 32, 32)).astype(np.float32)
X = np.random.default_rng(1).standard_normal((5, 32)).astype(np.float32)

NEGATE = """
function main {
  symbol n in 1..100
  %x = input f32[n]
  %a = compute f32[n] (i) -%x[i] on 0
  %y = compute f32[n] (i) sum(k < n) %a[k] * f32(i) on 1
  return %y
}
"""


@pytest.fixture(scope="module")
def stages(run_tool):
    """Import, and the passes that --help lists."""
    listing = run_tool("plait-opt", "--help").stdout.split("pipeline's order:\n")[1]
    names = [line.split()[0] for line in listing.strip().splitlines()]
    assert {"simplify", "place", "plan-memory"} <= set(names)
    return ["import", *names]


@pytest.fixture
def layers(tmp_path):
    """Two matrix products, whose weights are in a file of their own."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        layers (float[rows, 32] x) => (float[rows, 32] y) {
          first = MatMul(x, w0)
          hidden = Relu(first)
          y = MatMul(hidden, w1)
        }""")
    for index, weight in enumerate(WEIGHTS):
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"w{index}"))
    path = tmp_path / "layers.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    return path


@pytest.fixture
def negate(tmp_path):
    path = tmp_path / "negate.pir"
    path.write_text(NEGATE)
    return path


@pytest.fixture
def check_layers(run_module):
    def check(module):
        expected = np.maximum(X @ WEIGHTS[0], 0) @ WEIGHTS[1]
        np.testing.assert_allclose(run_module(module, {"x": X})[0], expected, atol=1e-3)

    return check


def test_the_program_after_any_pass_compiles_onward(
    run_tool, compile_model, check_layers, layers, stages
):
    (layers.parent / "elsewhere").mkdir()
    for name in stages:
        arguments = (layers.name, "-o", f"elsewhere/{name}.pir", f"--stop-after={name}")
        run_tool("plait-compile", *arguments, *TWO_DEVICES, cwd=layers.parent)
        check_layers(compile_model(layers.parent / f"elsewhere/{name}.pir", *TWO_DEVICES))


def test_the_same_model_gives_the_same_bytes(compile_model, run_tool, layers, tmp_path):
    flags = (*TWO_DEVICES, "--placement=random:3")
    first = compile_model(layers, *flags)
    shutil.copy(layers, tmp_path / "other.onnx")
    run_tool("plait-compile", "other.onnx", "-o", "other.plait", *flags, cwd=tmp_path)
    assert first.read_bytes() == (tmp_path / "other.plait").read_bytes()


def test_contents_count_for_more_than_names(
    compile_model, check_layers, run_module, layers, negate
):
    check_layers(compile_model(layers.rename(layers.with_suffix(".pir"))))
    module = compile_model(negate.rename(negate.with_suffix(".onnx")))
    assert run_module(module, {"x": np.float32([1, 2])})[0].tolist() == [0, -3]


def test_the_module_records_devices_and_flags(run_tool, compile_model, layers):
    flags = ("--placement=pipeline", "--optimize_for", "throughput", "--dim=rows=1..8:2")
    report = run_tool("plait-dump-module", compile_model(layers, *TWO_DEVICES, *flags)).stdout
    assert "far=cpu,memory=private" in report
    assert "--placement=pipeline --optimize-for=throughput --dim=rows=1..8:2" in report
    assert "dimension rows: 1 to 8, typically 2" in report
    assert "device 1 does" in report


@pytest.mark.parametrize(
    ("source", "name", "shape"), [("layers", "rows", "x32"), ("negate", "n", "")]
)
@pytest.mark.parametrize("extents", ["4", "2..4"])
def test_dimensions_are_checked_at_each_call(
    request, run_tool, error_of, compile_model, source, name, shape, extents
):
    module = compile_model(request.getfixturevalue(source), f"--dim={name}={extents}")
    run_tool("plait-run-module", f"--module={module}", f"--input=4{shape}xf32")
    assert "expected" in error_of("plait-run-module", f"--module={module}", f"--input=5{shape}xf32")


def test_dump_and_times(run_tool, layers, stages, tmp_path):
    folder = tmp_path / "new" / "dump"
    arguments = (layers, "-o", tmp_path / "out.plait", f"--dump={folder}", "--time-passes")
    times = run_tool("plait-compile", *arguments).stderr
    timed = [*stages, "generate-code", "emit", "write", "total"]
    assert [line.split()[-1] for line in times.splitlines()[1:]] == timed
    names = sorted(path.name for path in folder.glob("*.pir"))
    assert names == [f"{number:02}-{name}.pir" for number, name in enumerate(stages)]
    assert list(folder.glob("*.s"))


def test_progress_stays_out_of_a_pipe(run_tool, layers, tmp_path):
    said = run_tool("plait-compile", layers, "-o", tmp_path / "out.plait").stderr
    assert said.startswith("CPU code for device0 needs ")
    assert said.count("\n") == 1


def test_progress_shows_on_a_terminal(run_tool, layers, tmp_path):
    try:
        screen, terminal = pty.openpty()
    except OSError as error:
        pytest.skip(f"there is no terminal to open, as in a chroot without /dev/pts: {error}")
    # Opening a named pipe blocks until it has a reader, which makes compiling take long.
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        compiling = pool.submit(run_tool, "plait-compile", layers, "-o", pipe, stderr=terminal)
        ready = select.select([screen], [], [], 60)[0]
        pipe.read_bytes()
        compiling.result()
    assert ready
    assert b"Compiling, 1 s" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--device=vulkan,threads=2"], "only cpu devices take threads"),
        (["--device=cuda+cpu+cuda"], "cuda is listed twice"),
        (["--device=a=cpu", "--device=a=cpu"], 'two devices are named "a"'),
        (["--device=cpu,arch=z80"], "z80"),
        (["--device=cpu,budget=100"], 'device "device0": needs'),
        (["--placement=plan.json"], "plan.json"),
        (["--placement=random"], "expected auto, pipeline or random:SEED"),
        (["--optimize-for=size"], "expected latency or throughput"),
        (["--dim=n"], "expected NAME=N or NAME=LO..HI[:TYPICAL]"),
        (["--dim=n=-1"], "expected NAME=N or NAME=LO..HI[:TYPICAL]"),
        (["--dim=n=8..2"], "is empty"),
        (["--dim=n=2..8:9"], "is outside its range"),
        (["--dim=n=200"], "the program allows only 1..100"),
        (["--dim=n=2", "--dim=n=3"], 'names "n" twice'),
        (["--dim=m=2"], 'no input has a dimension named "m"; the dynamic ones: "n"'),
        (["--stop-after=fuze"], 'did you mean "fuse"?'),
        (["--dump=/dev/null/dump"], "cannot create the folder"),
    ],
)
def test_bad_flags_give_one_message_and_no_file(error_of, negate, flags, words):
    message = error_of("plait-compile", negate, "-o", negate.with_suffix(".plait"), *flags)
    assert words in message
    assert "\n" not in message
    assert list(negate.parent.iterdir()) == [negate]


@pytest.mark.parametrize(
    ("name", "text"), [("a.mlir", "// Nothing yet.\n"), ("a", "module {\n}\n")]
)
def test_mlir_is_recognised(error_of, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    message = error_of("plait-compile", tmp_path / name, "-o", tmp_path / "out.plait")
    assert "has no public func.func" in message


def test_no_input_is_ever_replaced(error_of, compile_model, check_layers, layers, tmp_path):
    (tmp_path / "link").symlink_to(layers)
    for name in (layers.name, "link", "weights.bin"):
        assert "would replace the input" in error_of("plait-compile", layers, "-o", tmp_path / name)
    check_layers(compile_model(layers))


def test_a_failure_keeps_the_old_output(error_of, negate, tmp_path):
    output = tmp_path / "out.plait"
    output.write_text("old")
    error_of("plait-compile", negate, "-o", output, "--device=cpu,budget=1")
    assert output.read_text() == "old"
    assert "no output is given" in error_of("plait-compile", negate)
    assert "absent" in error_of("plait-compile", negate, "-o", tmp_path / "absent" / "out.plait")


def test_opt_runs_just_the_passes_named(run_tool, negate):
    assert "on 1" in run_tool("plait-opt", negate).stdout
    assert "on 1" not in run_tool("plait-opt", negate, "--pass=place").stdout

    passes = ("--pass=partition", "--pass=plan_memory")
    text = run_tool("plait-opt", negate, *TWO_DEVICES, *passes).stdout
    assert "# step 3: execute y on 1 after 2\n" in text
    assert "#   a at 0\n" in text
    negate.write_text(text)
    assert run_tool("plait-opt", negate, *TWO_DEVICES, *passes).stdout == text


@pytest.mark.parametrize(
    ("passes", "words"),
    [
        (["sort"], "the passes are keep-state, bind-weights, outline"),
        (["partition"], '"y" is on device 1, but the last is 0'),
        (["pack"], '"y" is on device 1, but the last is 0'),
        (["plan-memory"], 'must come right after "partition"'),
        (["place", "partition", "choose-shardings", "plan-memory"], "must come right after"),
        (["form-dispatches", "fuse"], "needs a program without dispatches"),
    ],
)
def test_opt_says_what_a_pass_needs(error_of, negate, passes, words):
    assert words in error_of("plait-opt", negate, *(f"--pass={name}" for name in passes))
