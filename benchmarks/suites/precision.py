"""What --weights and --arithmetic cost in accuracy, and gain in time and size.

For each model: the largest error of an output as a part of its largest magnitude, and the time and
the module's size, all against Plait's f32. Then GPT-2's perplexity on perplexity.txt.
"""

import math
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import models, reference, suite, tools
from benchmarks.reference import Array

EXACT = "--weights=f32"
FLAGS = (EXACT, "--weights=f16", "--weights=int8", "--arithmetic=bf16")
# By how much the perplexity may rise.
TARGETS = {"--weights=f16": 0.001, "--weights=int8": 0.02}
TEXT = Path(__file__).with_name("perplexity.txt")


def compare(name: str, rounds: int, seconds: float) -> None:
    model = models.fetch(name)
    inputs = reference.make_inputs(model, models.EXTENTS.get(name, {}))
    with suite.scratch_folder() as folder:
        modules = {flag: folder / f"{index}.plait" for index, flag in enumerate(FLAGS)}
        for flag, module in modules.items():
            tools.compile_model(model, module, [flag])
        results = {flag: tools.run_module(module, inputs)[0] for flag, module in modules.items()}
        flags = [*tools.input_flags(inputs, str(folder)), f"--benchmark_min_time={seconds}s"]
        timers = {f: partial(suite.seconds_of, module, *flags) for f, module in modules.items()}
        times = suite.take_turns(timers, rounds)
        for flag, module in modules.items():
            error = reference.worst_error(results[flag], results[EXACT])
            print(
                f"{name:12} {flag:18} error {error:7.1e}  {times[flag] * 1e3:7.2f} ms"
                f" ({times[flag] / times[EXACT]:.2f})  {module.stat().st_size / 2**20:5.0f} MiB",
                flush=True,
            )


def tokens_of_text() -> Array:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json"))
    return np.array([tokenizer.encode(TEXT.read_text()).ids], np.int64)


def log_probabilities(model: Path, tokens: Array, flag: str) -> Array:
    """Of every token at each position, from one call with empty caches."""
    inputs = reference.make_inputs(model, {"past": 0}, given={"input_ids": tokens})
    with suite.scratch_folder() as folder:
        tools.compile_model(model, folder / "gpt2.plait", [flag])
        logits = tools.run_module(folder / "gpt2.plait", inputs)[0][0][0]
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def measure_perplexity() -> None:
    model, tokens = models.fetch_decoder() / "model.onnx", tokens_of_text()
    following = (np.arange(tokens.size - 1), tokens[0, 1:])
    exact = log_probabilities(model, tokens, EXACT)
    print(f"GPT-2 on {tokens.size} tokens: perplexity {math.exp(-exact[following].mean()):.3f}")
    for flag in FLAGS[1:]:
        rounded = log_probabilities(model, tokens, flag)
        rise = math.expm1((exact[following] - rounded[following]).mean())
        divergence = (np.exp(exact) * (exact - rounded)).sum(axis=1).mean()
        agreement = (exact.argmax(axis=1) == rounded.argmax(axis=1)).mean()
        target = f"; {suite.verdict(rise <= TARGETS[flag])}" if flag in TARGETS else ""
        print(
            f"{flag:18} perplexity {rise:+.3%}, KL divergence {divergence:.1e},"
            f" same best token {agreement:.1%}{target}"
        )


def main() -> None:
    parser = suite.make_parser("precision", __doc__, rounds=3, seconds=0.5)
    suite.add_names(parser, "--models", [*models.NAMES, "perplexity"])
    options = parser.parse_args()
    suite.print_conditions(options)
    for name in options.models:
        if name == "perplexity":
            measure_perplexity()
        else:
            compare(name, options.rounds, options.seconds)


if __name__ == "__main__":
    main()
