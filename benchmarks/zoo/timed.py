"""The full-size networks that scripts/bench times first.

They have eager attention and fixed shapes, at batch 1.
"""

from functools import partial
from typing import Any

import torch

from benchmarks.zoo.program import Program

TOKENS = 128


def bert_base(tokens: int = TOKENS) -> Program:
    from transformers import BertModel

    network = BertModel.from_pretrained(
        "google-bert/bert-base-uncased", attn_implementation="eager"
    )

    def call(ids: Any, mask: Any, types: Any) -> Any:
        result = network(input_ids=ids, attention_mask=mask, token_type_ids=types)
        return result.last_hidden_state, result.pooler_output

    names = ("input_ids", "attention_mask", "token_type_ids")
    inputs = {name: torch.ones(1, tokens, dtype=torch.int64) for name in names}
    return Program(network, call, inputs, ["last_hidden_state", "pooler_output"])


def resnet(depth: int) -> Program:
    import timm

    network = timm.create_model(f"resnet{depth}.a1_in1k", pretrained=True)
    return Program(network, network, {"image": torch.zeros(1, 3, 224, 224)}, ["logits"])


resnet_18, resnet_50 = partial(resnet, 18), partial(resnet, 50)


def vit_base() -> Program:
    from transformers import ViTForImageClassification

    network = ViTForImageClassification.from_pretrained(
        "google/vit-base-patch16-224", attn_implementation="eager"
    )
    inputs = {"image": torch.zeros(1, 3, 224, 224)}
    return Program(network, lambda image: network(image).logits, inputs, ["logits"])


def gpt2_step() -> Program:
    """One token after TOKENS cached ones. Keys and values are inputs and outputs."""
    from transformers import DynamicCache, GPT2LMHeadModel

    network = GPT2LMHeadModel.from_pretrained("openai-community/gpt2", attn_implementation="eager")
    layers, heads = network.config.n_layer, network.config.n_head

    def call(ids: Any, *past: Any) -> Any:
        cache = DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        logits = network(input_ids=ids, past_key_values=cache, use_cache=True).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    slots = [f"{layer}.{kind}" for layer in range(layers) for kind in ("key", "value")]
    inputs = {"input_ids": torch.ones(1, 1, dtype=torch.int64)}
    for slot in slots:
        inputs[f"past.{slot}"] = torch.zeros(1, heads, TOKENS, network.config.n_embd // heads)
    return Program(network, call, inputs, ["logits", *(f"present.{slot}" for slot in slots)])


def vae_decoder() -> Program:
    """Stable Diffusion's decoder, with seeded random weights."""
    from diffusers import AutoencoderKL
    from diffusers.models.attention_processor import AttnProcessor

    network = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
    )
    network.set_attn_processor(AttnProcessor())
    inputs = {"latent": torch.zeros(1, 4, 16, 16)}
    return Program(network, lambda latent: network.decode(latent).sample, inputs, ["image"])
