"""plait.compile: what it takes, its options, and its cache."""

import dataclasses
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import plait
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks import llama


def scaling(factor):
    """y = x * factor, with the weight inside a branch."""
    weight = onnx.numpy_helper.from_array(np.float32([factor]), "w")
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
      scaling (float[n] x) => (float[n] y) {
        yes = Constant<value = bool {1}>()
        y = If(yes)<then_branch = a () => (float[n] p) { p = Mul(x, w) },
                    else_branch = b () => (float[n] q) { q = Neg(x) }>
      }""")
    model.graph.node[1].attribute[0].g.initializer.append(weight)
    return model


@pytest.fixture
def runs(monkeypatch, tmp_path):
    """The compiler's command lines, with an empty cache."""
    monkeypatch.setenv("PLAIT_MODULE_CACHE", str(tmp_path / "cache"))
    commands, start = [], subprocess.Popen

    def record(command, **options):
        commands.append(command)
        return start(command, **options)

    monkeypatch.setattr(subprocess, "Popen", record)
    return commands


def test_a_model_is_the_same_in_any_form(runs, tmp_path):
    model, path = scaling(2), tmp_path / "model.onnx"
    onnx.save(model, path)
    for form in (model, model.SerializeToString(), path, str(path)):
        assert plait.compile(form)([3]) == 6
    assert len(runs) == 1


def test_mlir_text():
    add = plait.compile("""func.func @add(%a: tensor<2xf32>) -> tensor<2xf32> {
      %b = arith.addf %a, %a : tensor<2xf32>
      return %b : tensor<2xf32>
    }""")
    assert_array_equal(add([1, 2]), [2, 4])


def test_what_is_no_model_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError):
        plait.compile("absent.onnx")
    with pytest.raises(TypeError, match="got int"):
        plait.compile(3)
    with pytest.raises(plait.CompileError, match=r"^model:2:"):
        plait.compile("function main {\n nonsense }")
    for contents in (b"", b"\x08\xff", scaling(1).SerializeToString()[:40]):
        with pytest.raises(plait.CompileError):
            plait.compile(contents)
    with pytest.raises(plait.CompileError, match=tmp_path.name):
        plait.compile(tmp_path)


def test_options_are_flags(runs, programs):
    module = plait.compile(
        programs["affine"],
        device={"a": "cpu", "b": "cpu,memory=private"},
        dim={"rows": (1, 8, 4)},
        optimize_for="throughput",
        no_winograd=True,
        state=False,
    )
    assert runs[0][3:] == [
        "--device=a=cpu",
        "--device=b=cpu,memory=private",
        "--dim=rows=1..8:4",
        "--optimize-for=throughput",
        "--no-winograd",
    ]
    assert module.functions["main"].bounds == {"rows": (1, 8)}
    with pytest.raises(plait.CompileError, match="--placement"):
        plait.compile(programs["affine"], placment="auto")


def test_options_that_cannot_be_honoured_are_refused(programs):
    with pytest.raises(plait.CompileError, match="--stop-after makes no module"):
        plait.compile(programs["square"], stop_after="fuse")
    with pytest.raises(TypeError, match="a list and not a set"):
        plait.compile(programs["square"], keep={"y"})


@pytest.mark.parametrize("has_version", [True, False])
def test_external_data_is_part_of_the_key(runs, tmp_path, has_version):
    path = tmp_path / "model.onnx"
    for factor in (2, 3, 2):
        (tmp_path / "w.bin").unlink(missing_ok=True)
        model = scaling(factor)
        if not has_version:
            model.ClearField("ir_version")
        onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
        assert plait.compile(path)([1]) == factor
    assert len(runs) == 2


def test_so_are_a_programs_files(runs, tmp_path):
    program = f'function main {{ %w = constant i8[1] file "{tmp_path}/w" at 0  return %w }}'
    for value in (1, 2, 1):
        (tmp_path / "w").unlink(missing_ok=True)
        (tmp_path / "w").write_bytes(bytes([value]))
        assert plait.compile(program)() == value
    assert len(runs) == 2


def test_so_are_options_and_their_files(runs, programs, tmp_path):
    plan = tmp_path / "plan.json"
    for _ in range(2):
        plan.unlink(missing_ok=True)
        plait.compile(programs["square"], write_plan=plan)
    for indent in (1, 1, 2):
        plan.write_text(json.dumps(json.loads(plan.read_text()), indent=indent))
        plait.compile(programs["square"], placement=plan)
    assert len(runs) == 4


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:-1] + b"\xee"])
def test_a_damaged_entry_is_compiled_again(runs, tmp_path, damage):
    plait.compile(scaling(2))
    (entry,) = tmp_path.glob("cache/*.plait")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [plait.compile(scaling(2))([3]) for _ in range(2)] == [6, 6]
    assert len(runs) == 2


def test_those_who_race_compile_once(runs, programs):
    with ThreadPoolExecutor(8) as pool:
        modules = list(pool.map(plait.compile, [programs["square"]] * 8))
    assert [module([3]) for module in modules] == [9] * 8
    assert len(runs) == 1


def test_the_cache_keeps_what_was_used_last(runs, tmp_path, monkeypatch):
    oldest = plait.compile(scaling(2))
    (entry,) = tmp_path.glob("cache/*.plait")
    (tmp_path / "cache" / "mine.plait").write_text("not the cache's")
    os.utime(tmp_path / "cache" / "mine.plait", (0, 0))
    monkeypatch.setenv("PLAIT_MODULE_CACHE_SIZE", str(entry.stat().st_size * 3 // 2))
    plait.compile(scaling(3))
    assert not entry.exists()
    assert len(list(tmp_path.glob("cache/*.plait"))) == 2
    assert oldest([3]) == 6


def test_the_cache_can_be_moved_or_turned_off(runs, programs, tmp_path, monkeypatch):
    plait.compile(programs["square"], cache=False)
    plait.compile(programs["square"], cache=tmp_path / "other")
    for choice in ("off", "/dev/null/unwritable"):
        monkeypatch.setenv("PLAIT_MODULE_CACHE", choice)
        assert plait.compile(programs["square"])([3]) == 9
    assert [path.parent.name for path in tmp_path.glob("*/*.plait")] == ["other"]


def test_ctrl_c_kills_the_compiler(run_python, tmp_path):
    os.mkfifo(tmp_path / "flags")  # The compiler waits for ever to read it.
    code = """
        import os, pathlib, signal, sys, threading
        def llvm_mappings():
            return pathlib.Path("/proc/self/maps").read_text().count("LLVM")
        before = llvm_mappings()  # A sanitized Python starts with lavapipe's.
        import plait
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            plait.compile(b"", flagfile=sys.argv[1])
        except KeyboardInterrupt:
            try:
                os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                print("no child", llvm_mappings() > before)
    """
    assert run_python(code, tmp_path / "flags") == "no child False\n"


def test_a_pytorch_module():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(torch.nn.Linear(40, 30), torch.nn.Dropout())

        def forward(self, x, shift):
            return self.layers(x) + shift

    network = Network()
    examples = {"shift": torch.ones(1, 1), "x": torch.ones(1, 40)}
    model = plait.compile(network, examples, dynamic={"x": {0: "batch"}, "shift": ["batch", None]})
    assert network.training
    assert [info.shape for info in model.main.signature.inputs] == [("batch", 40), ("batch", 1)]
    x, shift = torch.randn(5, 40), torch.randn(5, 1)
    assert_allclose(model(x, shift), network.eval()(x, shift).detach(), atol=1e-5)
    with pytest.raises(TypeError, match="needs example inputs"):
        plait.compile(network)
    with pytest.raises(plait.CompileError, match="dynamic names 'y', but the inputs are: x, shift"):
        plait.compile(network, (x, shift), dynamic={"y": {0: "batch"}})


def test_a_plan_needs_no_weights(tmp_path):
    llama.write_model(tmp_path / "llama.onnx", dataclasses.replace(llama.SIZES["7b"], layers=1))
    summary = plait.plan(tmp_path / "llama.onnx", device="cuda", write_plan=tmp_path / "plan.json")
    assert summary.startswith("Prediction")
    assert "886.0 MiB" in summary
    assert json.loads((tmp_path / "plan.json").read_text())["devices"] == ["device0=cuda"]
    with pytest.raises(plait.CompileError, match="but its budget is"):
        plait.plan(tmp_path / "llama.onnx", device="cuda,budget=1MiB")
