"""Plait and its peers behind one interface. Every step runs in a process of its own."""

import json
import subprocess
import time
from pathlib import Path
from typing import Protocol

from benchmarks import suite, tools
from benchmarks.models import python_with
from benchmarks.peer import PEERS, WARM_UP_SECONDS, Round


class Contender(Protocol):
    """`folder` holds model.onnx and inputs.npz. Steps raise CommandError."""

    name: str

    def compile(self, model_name: str, folder: Path) -> float:
        """Gives the seconds that it took."""

    def run(self, model_name: str, folder: Path, seconds: float) -> Round:
        """Also leaves the results of one call in NAME.npy."""


class Plait:
    def __init__(self, compile_flags: list[str], name: str = "plait") -> None:
        self.compile_flags = compile_flags
        self.name = name

    def compile(self, model_name: str, folder: Path) -> float:
        start = time.perf_counter()
        # From where the model really is, so that its external data is found.
        model = (folder / "model.onnx").resolve()
        tools.compile_model(model, folder / f"{self.name}.plait", self.compile_flags)
        return time.perf_counter() - start

    def run(self, model_name: str, folder: Path, seconds: float) -> Round:
        report = suite.time_module(
            folder / f"{self.name}.plait",
            f"--input=@{folder}/inputs.npz",
            f"--output=*{folder}/{self.name}.npy",
            f"--benchmark_min_warmup_time={WARM_UP_SECONDS}",
            f"--benchmark_min_time={seconds}",
        )
        cold = sum(float(report["context"][part]) for part in ("load_ms", "first_call_ms"))
        return Round(report["real_time"], int(report["peak_memory"]), cold)


class InstalledPeer:
    def __init__(self, name: str) -> None:
        self.name = name
        group = PEERS[name][1]
        self.command = [*python_with(group, "benchmarks.peer"), name]
        # Any installing happens here, where its progress is seen.
        subprocess.run(
            [*python_with(group, "pip"), "--version"], stdout=subprocess.DEVNULL, check=True
        )

    def answer(self, model_name: str, folder: Path, task: str) -> str:
        return tools.run_command([*self.command, model_name, folder, task]).splitlines()[-1]

    def compile(self, model_name: str, folder: Path) -> float:
        return float(self.answer(model_name, folder, "compile"))

    def run(self, model_name: str, folder: Path, seconds: float) -> Round:
        return Round(**json.loads(self.answer(model_name, folder, str(seconds))))
