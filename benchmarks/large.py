"""Compiles and runs a model of several GiB, and gives the peak memory of each step."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from benchmarks import reference, tools

WIDTH = 4096
LAYER_BYTES = 4 * WIDTH * WIDTH


def layer_weights(layers: int) -> Iterator[reference.Array]:
    first = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32) / 64
    return (np.roll(first, layer, 0) for layer in range(layers))


def write_model(folder: Path, layers: int) -> None:
    """Layers of tanh(x w), with the weights in one external file. Also an input, and its result."""
    x = np.random.default_rng(1).standard_normal((2, WIDTH), np.float32)
    np.save(folder / "x.npy", x)
    graph = onnx.GraphProto(name="large")
    graph.input.append(helper.make_tensor_value_info("x0", TensorProto.FLOAT, ["rows", WIDTH]))
    graph.output.add(name=f"x{layers}")
    with (folder / "weights.bin").open("wb") as file:
        for n, weights in enumerate(layer_weights(layers)):
            stored = graph.initializer.add(name=f"w{n}", dims=weights.shape)
            stored.data_type, stored.data_location = TensorProto.FLOAT, TensorProto.EXTERNAL
            place = {"location": "weights.bin", "offset": file.tell(), "length": LAYER_BYTES}
            for key, value in place.items():
                stored.external_data.add(key=key, value=str(value))
            file.write(weights.data)
            graph.node.append(helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"product{n}"]))
            graph.node.append(helper.make_node("Tanh", [f"product{n}"], [f"x{n + 1}"]))
            x = np.tanh(x @ weights)
    np.save(folder / "expected.npy", x)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    (folder / "model.onnx").write_bytes(model.SerializeToString())


def measure(tool: str, arguments: Sequence[str], folder: Path, model_bytes: int) -> None:
    start = time.perf_counter()
    command = [str(tools.tool_path(tool)), *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{tool} failed")
    peak = usage.ru_maxrss * 1024
    seconds = time.perf_counter() - start
    share = peak / model_bytes
    print(f"{tool}: {seconds:.1f} s, peak {peak / 2**20:.0f} MiB, {share:.2f} of the model")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to plait-compile.")
    parser.add_argument("--gib", type=int, default=3)
    options, flags = parser.parse_known_args()
    size = options.gib << 30
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_model(folder, size // LAYER_BYTES)
        measure("plait-compile", ["model.onnx", "-o", "model.plait", *flags], folder, size)
        run = ["--module=model.plait", "--input=@x.npy", "--output=@y.npy"]
        measure("plait-run-module", run, folder, size)
        error = reference.relative_error(
            np.load(folder / "y.npy"), np.load(folder / "expected.npy")
        )
    print(f"largest error: {error:.1e} of the largest value")
    sys.exit(error > reference.TOLERANCE)


if __name__ == "__main__":
    main()
