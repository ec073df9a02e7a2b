"""What each family of models costs, in figures that need no clock. Run it to record them anew."""

import json
import tempfile
from pathlib import Path

import onnx

from benchmarks import tools
from tests.models.families import FAMILIES

RECORD = Path(__file__).with_suffix(".json")
COMMAND = "scripts/python test -m tests.models.figures"
# A gain beyond this must be recorded too, or it could be lost again unseen.
SLACK = 0.02


def measure(family, *flags):
    with tempfile.TemporaryDirectory() as name:
        model, plan = Path(name, "model.onnx"), Path(name, "plan.json")
        onnx.save(FAMILIES[family](), model)
        flags = ["--device=cpu,arch=x86-64-v4", f"--write-plan={plan}", *flags]
        if family == "encoder":
            flags += ["--dim=batch=1..4:1", "--dim=tokens=1..128:64"]
        tools.compile_model(model, Path("/dev/null"), flags)
        (function,) = json.loads(plan.read_text())["functions"]
    (memory,) = function["peak_bytes"].values()
    sizes = {"arena_bytes": memory["intermediates"], "constant_bytes": memory["constants"]}
    return function["predicted"]["work"] | sizes


def changes(family, figures):
    """Those that differ from the record, each with its share of the recorded figure."""
    recorded = json.loads(RECORD.read_text())[family]
    shares = {name: figures[name] / recorded[name] for name in recorded}
    return {name: round(share, 3) for name, share in shares.items() if abs(share - 1) > SLACK}


if __name__ == "__main__":
    RECORD.write_text(json.dumps({name: measure(name) for name in FAMILIES}, indent=2) + "\n")
