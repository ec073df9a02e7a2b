"""Usage: prepare_minilm.py FOLDER. Puts there the model, inputs, and ONNX Runtime's result."""

import shutil
import sys
from pathlib import Path

import numpy as np

from benchmarks import models, reference

folder = Path(sys.argv[1])
model = shutil.copyfile(models.fetch("minilm"), folder / "minilm.onnx")
inputs = reference.make_inputs(model, {"batch_size": 2, "sequence_length": 19})
np.savez(folder / "inputs.npz", **inputs)
np.save(folder / "expected.npy", *reference.expected_outputs(model, inputs))
