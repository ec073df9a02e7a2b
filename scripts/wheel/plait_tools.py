"""The wheel's console scripts. Each becomes the program in plait/bin, without importing `plait`."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn


def _launcher(name: str) -> Callable[[], NoReturn]:
    def launch() -> NoReturn:
        # Python ignores these, and the program would inherit that.
        for number in signal.SIGPIPE, signal.SIGXFSZ:
            signal.signal(number, signal.SIG_DFL)
        os.execv(Path(__file__).with_name("plait") / "bin" / name, [name, *sys.argv[1:]])

    return launch


benchmark_module = _launcher("plait-benchmark-module")
calibrate = _launcher("plait-calibrate")
compile = _launcher("plait-compile")
dump_module = _launcher("plait-dump-module")
interpret = _launcher("plait-interpret")
opt = _launcher("plait-opt")
run_module = _launcher("plait-run-module")
