"""Compiles an ONNX model, runs it, and compares the results. If they differ, finds the node."""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import models, reference, runners, tools
from benchmarks.check import divergence
from benchmarks.zoo.catalogue import MODELS

EXAMPLES = """Other flags go to plait-compile. Exit status: 0 all match, 1 some differ, 2 an error.

  scripts/check-model resnet-50 --device=cpu --device=cpu,memory=private --placement=random:1
  scripts/check-model minilm --shape=sequence_length=7 --shape=batch_size=3,sequence_length=61
  scripts/check-model my.onnx --input=image=@cat.npy --device=vulkan --against=--device=cpu
"""
REFERENCES = {"onnxruntime": runners.onnx_runtime, "interpreter": runners.interpreter}


def parse_shape(text: str) -> dict[str, int]:
    try:
        return reference.parse_extents(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected NAME=N[,NAME=N...], got {text!r}") from None


def parse_input(text: str) -> tuple[str, reference.Array]:
    name, _, path = text.partition("=@")
    if not path.endswith(".npy"):
        raise argparse.ArgumentTypeError(f"expected NAME=@FILE.npy, got {text!r}")
    try:
        return name, np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise argparse.ArgumentTypeError(f"{path}: {error}") from None


def parse_reference(text: str) -> str:
    if text not in REFERENCES and not text.startswith("--"):
        raise argparse.ArgumentTypeError(
            f"expected {', '.join(REFERENCES)} or flags of plait-compile, got {text!r}"
        )
    return text


def compare(
    model: Path, inputs: runners.Inputs, subject: runners.Runner, other: runners.Runner, label: str
) -> bool:
    actual, expected = subject(model, inputs, ()), other(model, inputs, ())
    error = reference.worst_error(actual, expected)
    matches = error <= reference.TOLERANCE
    size = f"the largest error is {error:.1e} of an output's largest magnitude"
    if error == np.inf:
        size = "a shape, an integer, or a value that is not finite differs"
    print(f"{'[SUCCESS]' if matches else '[FAILED]'}{label} {size}", flush=True)
    if not matches:
        print(*divergence.Search(model, inputs, subject, other).explain(actual, expected), sep="\n")
    elif any(map(divergence.has_nan, actual)):
        lines = divergence.Search(model, inputs, subject, other).trace_nan()
        print("Both have NaN in the same places.", *lines, sep="\n")
    return matches


def check(options: argparse.Namespace, flags: list[str], folder: Path) -> bool:
    known = MODELS.get(options.model)
    model = models.fetch(options.model) if known else Path(options.model)
    subject = runners.Compiled(flags, model, folder)
    other = REFERENCES.get(options.against) or runners.Compiled(
        shlex.split(options.against), model, folder
    )
    given = dict(options.input)
    verdicts = []
    for extents in options.shape or (known.extents() if known and not given else [{}]):
        makers = known.makers if known else {}
        inputs = reference.make_inputs(model, extents, options.seed, given, makers)
        label = "".join(f" {name}={extent}" for name, extent in extents.items())
        verdicts.append(compare(model, inputs, subject, other, label))
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/check-model",
        description=__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("model", help=f"an ONNX file, or one of: {', '.join(MODELS)}")
    parser.add_argument(
        "--against",
        type=parse_reference,
        default="onnxruntime",
        metavar="WHAT",
        help="onnxruntime (the default), interpreter, or the flags of another compilation",
    )
    parser.add_argument(
        "--shape",
        type=parse_shape,
        action="append",
        metavar="NAME=N,...",
        help="extents of dynamic dimensions, once for each run; those left out are 1",
    )
    parser.add_argument(
        "--input",
        type=parse_input,
        action="append",
        default=[],
        metavar="NAME=@FILE.npy",
        help="an input to use instead of a random one",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the inputs")
    options, compile_flags = parser.parse_known_args()
    if any(flag.startswith("--keep") for flag in compile_flags):
        parser.error("--keep is not needed: values are kept as the search goes")
    with tempfile.TemporaryDirectory() as folder:
        try:
            return 0 if check(options, compile_flags, Path(folder)) else 1
        except (tools.CommandError, OSError, ValueError) as error:
            print(error, file=sys.stderr)
            return 2


if __name__ == "__main__":
    sys.exit(main())
