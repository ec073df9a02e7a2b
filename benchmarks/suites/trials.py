"""What is timed beside the peers, and the share of the fastest one's time that each should take."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from benchmarks import models
from benchmarks.zoo.catalogue import FURTHER


@dataclass(frozen=True)
class Trial:
    model: str
    most: float
    # Of its dynamic dimensions. Plait's module is not told them, and the peers are.
    extents: Mapping[str, int] = field(default_factory=dict)
    # The targets with narrower weights, against the peers in f32.
    most_with_weights: Mapping[str, float] = field(default_factory=dict)
    # Of its random inputs. A decoder is chaotic on caches of loud noise, as it is not on real ones.
    deviation: float = 1


MAIN = {
    "vae-decoder": Trial("vae-decoder", 0.6),
    "resnet-18": Trial("resnet-18", 0.75),
    "resnet-50": Trial("resnet-50", 0.85),
    "minilm": Trial("minilm", 0.9, models.EXTENTS["minilm"]),
    "minilm-1x8": Trial("minilm", 0.95, {"batch_size": 1, "sequence_length": 8}),
    "minilm-8x61": Trial("minilm", 0.95, {"batch_size": 8, "sequence_length": 61}),
    "bert-base": Trial("bert-base", 0.9),
    "vit-base": Trial("vit-base", 0.9),
    "gpt2-step": Trial(
        "gpt2-step", 1.0, most_with_weights={"f16": 0.6, "int8": 0.4}, deviation=0.1
    ),
}
TRIALS = MAIN | {name: Trial(name, 1.25) for name in FURTHER}
MOST_FURTHER_MEAN = 1.0
