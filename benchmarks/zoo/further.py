"""Full-size networks of families on which Plait's kernels were not developed.

Like those of timed.py, they have eager attention and fixed shapes, at batch 1.
"""

from typing import Any

import timm
import torch
import transformers
from torch import nn

from benchmarks.zoo.program import Program, enliven


def on_one_image(network: Any, size: int = 224) -> Program:
    network = enliven(network, torch.randn(2, 3, size, size))
    return Program(network, network, {"image": torch.zeros(1, 3, size, size)}, ["result"])


def densenet_121() -> Program:
    return on_one_image(timm.create_model("densenet121"))


def efficientnet_b0() -> Program:
    return on_one_image(timm.create_model("efficientnet_b0"))


def mixer_base() -> Program:
    return on_one_image(timm.create_model("mixer_b16_224"))


class UNet(nn.Module):  # type: ignore[misc]  # PyTorch is not installed for linting.
    """One level of a U-Net, with those below it."""

    def __init__(self, inputs: int, width: int, below: int) -> None:
        super().__init__()
        self.before = self.two_convolutions(inputs, width)
        self.lower = None
        if below:
            upwards = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
            self.lower = nn.Sequential(nn.MaxPool2d(2), UNet(width, 2 * width, below - 1), upwards)
            self.after = self.two_convolutions(2 * width, width)

    @staticmethod
    def two_convolutions(inputs: int, width: int) -> Any:
        layers = []
        for channels in inputs, width:
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
        return nn.Sequential(*layers)

    def forward(self, x: Any) -> Any:
        x = self.before(x)
        return self.after(torch.cat([self.lower(x), x], 1)) if self.lower else x


def unet() -> Program:
    return on_one_image(nn.Sequential(UNet(3, 32, 4), nn.Conv2d(32, 2, 1)), 256)


def whisper_encoder() -> Program:
    """Thirty seconds of sound."""
    network = transformers.WhisperModel.from_pretrained(
        "openai/whisper-tiny", attn_implementation="eager"
    ).encoder
    inputs = {"spectrogram": torch.zeros(1, 80, 3000)}
    return Program(network, lambda sound: network(sound).last_hidden_state, inputs, ["states"])


def smollm_prompt() -> Program:
    """The logits at each of 128 tokens."""
    network = transformers.AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct", attn_implementation="eager", dtype=torch.float32
    )
    inputs = {"input_ids": torch.ones(1, 128, dtype=torch.int64)}
    return Program(network, lambda ids: network(ids, use_cache=False).logits, inputs, ["logits"])
