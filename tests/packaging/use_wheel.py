"""Usage: use_wheel.py DEVICE DEVICE. Run it with an installed wheel, after prepare_minilm.py."""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import plait

devices = sys.argv[1:]
inputs, expected = dict(np.load("inputs.npz")), np.load("expected.npy")
tolerance = 1e-4 * np.abs(expected).max()


def tool(name, *arguments):
    return subprocess.check_output([Path(sys.prefix, "bin", name), *arguments], text=True)


assert Path(plait.__file__).is_relative_to(sys.prefix)
assert plait.__version__ == metadata.version("plait")

model = plait.compile("minilm.onnx", device=devices, placement="pipeline")
np.testing.assert_allclose(model(**inputs), expected, rtol=0, atol=tolerance)
double = plait.compile("double.mlir")
np.testing.assert_equal(double(np.float32([1, 2])), [2, 4])
if "vulkan" not in devices:  # lavapipe has an LLVM of its own.
    assert "LLVM" not in Path("/proc/self/maps").read_text()

for script in metadata.distribution("plait").entry_points:
    assert "--help" in tool(script.name, "--help")
flags = [f"--device={device}" for device in devices]
tool("plait-compile", "minilm.onnx", "-o", "minilm.plait", "--placement=pipeline", *flags)
check = ["--expected_output=@expected.npy", f"--expected_f32_threshold={tolerance}"]
tool("plait-run-module", "--module=minilm.plait", "--input=@inputs.npz", "--trace=trace", *check)
assert all(f'"device{i} (' in Path("trace").read_text() for i in range(2))
# Every one of the compiler's back ends.
tool(
    "plait-compile", "double.mlir", "-o", "all.plait", "--device=cuda+vulkan+cpu,arch=host+aarch64"
)
assert "cuda" in tool("plait-run-module", "--list_drivers")
print(f"MiniLM is right on {' and '.join(devices)}")
