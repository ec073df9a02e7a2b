"""Finds the lines of a file that are nearest in meaning to a query, with MiniLM."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import plait
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


def embed(model: plait.Module, tokenizer: Tokenizer, sentences: list[str]) -> NDArray[Any]:
    """A unit vector for each sentence: the mean of its tokens' vectors."""
    encodings = tokenizer.encode_batch(sentences)
    ids = np.array([encoding.ids for encoding in encodings])
    mask = np.array([encoding.attention_mask for encoding in encodings])
    tokens = model(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))
    sums = (tokens * mask[..., np.newaxis]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query")
    parser.add_argument("--lines", type=Path, default=Path(__file__).with_name("sentences.txt"))
    parser.add_argument("--device", action="append", help="once for each; default: one cpu")
    parser.add_argument("--model", help="an ONNX file; default: download MiniLM")
    parser.add_argument("--tokenizer", help="its tokenizer.json")
    flags = parser.parse_args()

    tokenizer = Tokenizer.from_file(
        flags.tokenizer or hf_hub_download(REPOSITORY, "tokenizer.json")
    )
    tokenizer.enable_padding()  # To the longest of a batch: a new shape costs no compilation.
    path = flags.model or hf_hub_download(REPOSITORY, "onnx/model.onnx")
    model = plait.compile(path, device=flags.device, placement="pipeline")

    lines = flags.lines.read_text().splitlines()
    batches = [embed(model, tokenizer, lines[at : at + 32]) for at in range(0, len(lines), 32)]
    scores = np.concatenate(batches) @ embed(model, tokenizer, [flags.query])[0]
    for index in np.argsort(-scores)[:2]:
        print(f"{scores[index]:.2f}  {lines[index]}")


if __name__ == "__main__":
    main()
