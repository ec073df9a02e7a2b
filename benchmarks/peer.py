"""One peer's part in a comparison, in a process of its own, whose peak memory is then the peer's.

Usage: python -m benchmarks.peer PEER MODEL_NAME FOLDER compile|SECONDS

FOLDER holds model.onnx and inputs.npz. `compile` prints how many seconds compiling took. With a
number, it saves the results of one call, keeps calling for that long, and prints a Round as JSON.
Each peer has the settings under which it was fastest in f32.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.tools import run_command, save_arrays

Call = Callable[[], list[Any]]
WARM_UP_SECONDS = 0.3
CORES = len(os.sched_getaffinity(0))

IREE_CPU_FLAGS = [
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-opt-data-tiling",
    "--iree-llvmcpu-enable-ukernels=all",
    "--iree-llvmcpu-stack-allocation-limit=1048576",
]
IREE_TILED_CONVOLUTIONS = [
    "--iree-opt-experimental-early-data-tiling",
    "--iree-dispatch-creation-experimental-set-data-tiling-ops=matmul",
    "--iree-dispatch-creation-experimental-set-data-tiling-ops=convolution",
]
IREE_MODEL_FLAGS = {
    "resnet-50": ["--iree-global-opt-use-im2col-for-convs"],
    "resnet-18": IREE_TILED_CONVOLUTIONS,
    "vae-decoder": IREE_TILED_CONVOLUTIONS,
}


@dataclass
class Round:
    milliseconds: float  # The mean of its calls.
    peak_bytes: int
    cold_milliseconds: float  # Loading, and the first call.

    def start_up_milliseconds(self) -> float:
        return self.cold_milliseconds - self.milliseconds


class Peer:
    library: str  # Importing it is no part of any time.

    def __init__(self, model_name: str, folder: Path) -> None:
        importlib.import_module(self.library)
        self.model_name = model_name
        self.folder = folder
        self.model = folder / "model.onnx"
        self.inputs = dict(np.load(folder / "inputs.npz"))

    def load(self) -> Call:
        raise NotImplementedError

    def compile(self) -> None:
        """Unless a peer has a compiler of its own, it compiles each time that it loads a model."""
        self.load()


class OnnxRuntime(Peer):
    library = "onnxruntime"

    def load(self) -> Call:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = CORES
        session = onnxruntime.InferenceSession(
            self.model, options, providers=["CPUExecutionProvider"]
        )
        return lambda: list(session.run(None, self.inputs))


class OpenVino(Peer):
    library = "openvino"

    def load(self) -> Call:
        import openvino

        core = openvino.Core()
        model = core.read_model(self.model)
        model.reshape({name: list(array.shape) for name, array in self.inputs.items()})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",  # Or it picks bf16 where it can.
            "INFERENCE_NUM_THREADS": CORES,
        }
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        return lambda: list(
            request.infer(self.inputs, share_inputs=True, share_outputs=True).values()
        )


class Iree(Peer):
    library = "iree.runtime"

    def compile(self) -> None:
        import onnx

        model = onnx.load(self.model)
        model.graph.name = "main"
        for value in model.graph.input:
            if value.name in self.inputs:
                dimensions = value.type.tensor_type.shape.dim
                for dimension, extent in zip(
                    dimensions, self.inputs[value.name].shape, strict=True
                ):
                    dimension.dim_value = extent
        # The importer needs opset 17, and IREE needs every shape to be inferred anew.
        del model.graph.value_info[:]
        for value in model.graph.output:
            for dimension in value.type.tensor_type.shape.dim:
                dimension.Clear()
        opset = max(17, *(entry.version for entry in model.opset_import if not entry.domain))
        fixed, imported, module = (self.folder / f"iree.{end}" for end in ("onnx", "mlir", "vmfb"))
        onnx.save(model, fixed)
        programs = Path(sys.executable).parent
        run_command(
            [programs / "iree-import-onnx", fixed, f"--opset-version={opset}", "-o", imported]
        )
        flags = ["--iree-hal-target-device=local", *IREE_CPU_FLAGS]
        flags += IREE_MODEL_FLAGS.get(self.model_name, [])
        run_command([programs / "iree-compile", imported, *flags, "-o", module])

    def load(self) -> Call:
        import iree.runtime
        from iree.runtime.flags import parse_flags

        parse_flags("--task_worker_stack_size=4194304", f"--task_topology_group_count={CORES}")
        config = iree.runtime.Config("local-task")
        module = iree.runtime.VmModule.mmap(config.vm_instance, str(self.folder / "iree.vmfb"))
        main = iree.runtime.load_vm_module(module, config)["main"]
        inputs = [iree.runtime.asdevicearray(config.device, x) for x in self.inputs.values()]

        def call() -> list[Any]:
            results = main(*inputs)
            return list(results) if isinstance(results, tuple | list) else [results]

        return call


# Each with its group of packages in scripts/requirements.
PEERS: dict[str, tuple[type[Peer], str]] = {
    "onnxruntime": (OnnxRuntime, "models"),
    "openvino": (OpenVino, "openvino"),
    "iree": (Iree, "iree"),
}


def mean_milliseconds(call: Callable[[], object], seconds: float) -> float:
    """Calls at least once."""
    start = time.perf_counter()
    calls = 0
    while True:
        call()
        calls += 1
        if (elapsed := time.perf_counter() - start) >= seconds:
            return elapsed / calls * 1e3


def peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def main(name: str, model_name: str, folder: str, task: str) -> None:
    peer = PEERS[name][0](model_name, Path(folder))
    if task == "compile":
        print(mean_milliseconds(peer.compile, 0) / 1e3)
        return
    start = time.perf_counter()
    call = peer.load()
    results = call()
    cold = (time.perf_counter() - start) * 1e3
    save_arrays(peer.folder / f"{name}.npy", [np.asarray(result) for result in results])
    del results
    mean_milliseconds(call, WARM_UP_SECONDS)
    print(json.dumps(asdict(Round(mean_milliseconds(call, float(task)), peak_bytes(), cold))))


if __name__ == "__main__":
    main(*sys.argv[1:])
