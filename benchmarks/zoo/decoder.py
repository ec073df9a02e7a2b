"""Exports GPT-2 with dynamic shapes, and notes the tokens that PyTorch generates from a prompt.

Usage: scripts/python export -m benchmarks.zoo.decoder FOLDER
"""

import json
import sys
from pathlib import Path

import torch

from benchmarks.zoo.program import export
from benchmarks.zoo.timed import gpt2_step

# "Alan Turing theorized that computers would one day become"
PROMPT = [36235, 39141, 18765, 1143, 326, 9061, 561, 530, 1110, 1716]
NEW_TOKENS = 64


def main(folder: Path) -> None:
    program = gpt2_step()
    generated = program.network.eval().generate(
        torch.tensor([PROMPT]), do_sample=False, max_new_tokens=NEW_TOKENS, eos_token_id=None
    )
    tokens = {"prompt": PROMPT, "generated": generated[0, len(PROMPT) :].tolist()}
    (folder / "tokens.json").write_text(json.dumps(tokens))

    # An example's extent of 1 would be taken for a constant.
    ids, *caches = program.inputs.values()
    examples = [ids.repeat(2, 3), *(cache.repeat(2, 1, 1, 1) for cache in caches)]
    program.inputs = dict(zip(program.inputs, examples, strict=True))
    program.dynamic = {name: {0: "batch", 2: "past"} for name in program.inputs}
    program.dynamic["input_ids"] = {0: "batch", 1: "sequence"}
    export(program, folder / "model.onnx", dynamo=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
