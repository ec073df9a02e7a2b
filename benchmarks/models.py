"""Fetches the models of benchmarks.zoo.catalogue, and caches them.

`scripts/python models -m benchmarks.models [NAME...]` fetches them and prints their paths.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.zoo.catalogue import BENCHMARKS, MODELS, Download

# Those that are timed.
NAMES = tuple(BENCHMARKS)
ROOT = Path(__file__).resolve().parent.parent

# What the dynamic dimensions of a model are when it is timed. The other models have none.
EXTENTS = {"minilm": {"batch_size": 1, "sequence_length": 128}}


def cache_folder() -> Path:
    return Path(os.environ.get("PLAIT_CACHE") or Path.home() / ".cache" / "plait")


def python_with(group: str, module: str) -> list[str]:
    """The command that runs a module with a group of packages, installed on first use."""
    return [str(ROOT / "scripts" / "python"), group, "-m", module]


@contextmanager
def whole_or_not_at_all(path: Path) -> Iterator[Path]:
    """Yields a scratch path, which takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        scratch = Path(folder) / path.name
        yield scratch
        scratch.replace(path)


def path_of(name: str) -> Path:
    return cache_folder() / "models" / name / "model.onnx"


def fetch_all(names: Iterable[str]) -> None:
    """Downloads or makes those that are not cached. PyTorch starts only once."""
    to_make = []
    for name in names:
        if path_of(name).exists():
            continue
        print(f"Fetching {name} into {path_of(name).parent}", file=sys.stderr)
        if isinstance(source := MODELS[name].source, Download):
            from huggingface_hub import hf_hub_download

            with whole_or_not_at_all(path_of(name)) as scratch:
                shutil.copyfile(hf_hub_download(source.repository, source.file), scratch)
        else:
            to_make.append(name)
    if to_make:
        command = [*python_with("export", "benchmarks.zoo.make"), *to_make]
        subprocess.run(command, stdout=sys.stderr, check=True)


def fetch(name: str) -> Path:
    """The model's ONNX file."""
    fetch_all([name])
    return path_of(name)


def fetch_decoder() -> Path:
    """The folder that benchmarks.zoo.decoder fills: GPT-2 with dynamic shapes."""
    folder = cache_folder() / "models" / "gpt2"
    if not folder.exists():
        with whole_or_not_at_all(folder) as scratch:
            scratch.mkdir()
            subprocess.run([*python_with("export", "benchmarks.zoo.decoder"), scratch], check=True)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description="Fetch or export models; by default, those timed.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
    names = parser.parse_args().names or NAMES
    if unknown := [name for name in names if name not in MODELS]:
        parser.error(f"unknown model {unknown[0]}; the models are {', '.join(MODELS)}")
    fetch_all(names)
    print(*map(path_of, names), sep="\n")


if __name__ == "__main__":
    main()
