"""Makes the models of the catalogue that are exported or converted, into the cache.

Usage: scripts/python export -m benchmarks.zoo.make NAME...
"""

import importlib
import sys
from pathlib import Path

import torch

from benchmarks import models
from benchmarks.zoo import conversions
from benchmarks.zoo.catalogue import MODELS, Conversion, Export
from benchmarks.zoo.program import export


def make(name: str, path: Path) -> None:
    match MODELS[name].source:
        case Export(program, dynamo):
            module, function = program.split(":")
            torch.manual_seed(0)
            export(
                getattr(importlib.import_module(f"benchmarks.zoo.{module}"), function)(),
                path,
                dynamo,
            )
        case Conversion(model, tool):
            getattr(conversions, tool)(models.fetch(model), path)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with models.whole_or_not_at_all(models.path_of(name)) as scratch:
            make(name, scratch)
