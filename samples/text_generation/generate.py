"""Continues a prompt with a decoder whose layers are split over several devices."""

import argparse
from collections.abc import Iterator

import numpy as np
import plait
from tokenizers import Tokenizer


def generate(model: plait.Module, prompt: list[int], count: int) -> Iterator[int]:
    """The likeliest token each time. The caches are the context's state, so they are not passed."""
    step = plait.Context(model).main
    ids, total = prompt, 0
    for _ in range(count):
        total += len(ids)
        # Some exports ask for these beside the tokens.
        known = {"attention_mask": [[1] * total], "position_ids": [range(total - len(ids), total)]}
        logits = step([ids], *(known[info.name] for info in step.signature.inputs[1:]))
        ids = [int(np.argmax(logits[0, -1]))]
        yield ids[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an ONNX decoder with past and present keys and values")
    parser.add_argument("tokenizer", help="its tokenizer.json")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=32, help="how many to add")
    parser.add_argument("--device", action="append", help="once for each; default: two cpus")
    flags = parser.parse_args()

    tokenizer = Tokenizer.from_file(flags.tokenizer)
    devices = flags.device or ["cpu", "cpu"]
    model = plait.compile(flags.model, device=devices, placement="pipeline", state=True)
    prompt = tokenizer.encode(flags.prompt).ids
    print(tokenizer.decode([*prompt, *generate(model, prompt, flags.tokens)]))


if __name__ == "__main__":
    main()
