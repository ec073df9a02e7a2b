"""The Python samples, run as their READMEs say."""

import json
import re
import shutil
import subprocess
import sys

import pytest
import tokenizers

from benchmarks import models
from tests.models.test_generation import VOCABULARY, tiny_decoder  # noqa: F401

SAMPLES = models.ROOT / "samples"


def run_sample(script, *arguments):
    command = [sys.executable, SAMPLES / script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def printed_in_readme(sample):
    """What follows the last command."""
    text = (SAMPLES / sample / "README.md").read_text().replace("\\\n", "")
    return re.search(r"^\$ .*\n([^$]*?)```", text, re.MULTILINE)[1]


def tokenizer_of(repository):
    path = models.cache_folder() / "tokenizers" / f"{repository}.json"
    if not path.exists():
        from huggingface_hub import hf_hub_download

        with models.whole_or_not_at_all(path) as scratch:
            shutil.copyfile(hf_hub_download(repository, "tokenizer.json"), scratch)
    return path


def test_sentence_search(minilm):
    files = f"--model={minilm}", f"--tokenizer={tokenizer_of('Xenova/all-MiniLM-L6-v2')}"
    devices = "--device=cpu", "--device=cpu,memory=private"
    printed = run_sample("sentence_search/search.py", "How do I bake bread?", *files, *devices)
    assert printed == printed_in_readme("sentence_search")


def test_text_generation_with_a_tiny_decoder(tiny_decoder, tmp_path):  # noqa: F811
    model, prompt, logits = tiny_decoder
    numbers = tokenizers.models.WordLevel({str(n): n for n in range(VOCABULARY)}, "0")
    tokenizer = tokenizers.Tokenizer(numbers)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    arguments = tmp_path / "tokenizer.json", " ".join(map(str, prompt)), f"--tokens={len(logits)}"
    printed = run_sample("text_generation/generate.py", model, *arguments)
    assert [*map(int, printed.split())] == prompt + [step[0, -1].argmax() for step in logits]


@pytest.mark.slow
def test_text_generation_with_gpt2():
    folder = models.cache_folder() / "models" / "gpt2"
    if not folder.exists():
        pytest.skip("tests/models/test_generation.py has not exported GPT-2 yet")
    path = tokenizer_of("openai-community/gpt2")
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    prompt, tokens = json.loads((folder / "tokens.json").read_text()).values()
    arguments = folder / "model.onnx", path, tokenizer.decode(prompt), "--tokens=8"
    printed = run_sample("text_generation/generate.py", *arguments)
    assert printed == tokenizer.decode(prompt + tokens[:8]) + "\n"
    assert printed == printed_in_readme("text_generation")
