"""Small networks for text and other sequences, with random weights."""

from typing import Any

import torch
import transformers
from torch.nn.utils import rnn

from benchmarks.zoo.program import Program, enliven, tokens

SIZES = {
    "vocab_size": 1000,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
ROWS = {0: "batch", 1: "tokens"}


def masked(network: Any, opset: int) -> Program:
    """For a network that takes tokens and a mask, and whose first result is wanted."""
    network = enliven(network)
    mask = torch.ones(2, 7, dtype=torch.int64)
    mask[1, 5:] = 0
    return Program(
        network,
        lambda ids, mask: network(input_ids=ids, attention_mask=mask)[0],
        {"input_ids": tokens(2, 7), "attention_mask": mask},
        ["result"],
        {"input_ids": ROWS, "attention_mask": ROWS},
        opset,
    )


def t5() -> Program:
    config = transformers.T5Config(
        vocab_size=1000, d_model=64, d_kv=16, d_ff=128, num_layers=2, num_heads=4
    )
    network = enliven(transformers.T5ForConditionalGeneration(config))

    def call(ids: Any, mask: Any, target: Any) -> Any:
        return network(ids, mask, decoder_input_ids=target, use_cache=False).logits

    inputs = {
        "input_ids": tokens(2, 7),
        "attention_mask": torch.ones(2, 7, dtype=torch.int64),
        "decoder_input_ids": tokens(2, 5),
    }
    dynamic = dict.fromkeys(inputs, ROWS) | {"decoder_input_ids": {0: "batch", 1: "decoded"}}
    return Program(network, call, inputs, ["logits"], dynamic)


def llama() -> Program:
    """Grouped queries, and keys and values as inputs and outputs."""
    config = transformers.LlamaConfig(**SIZES, num_key_value_heads=2)
    network = enliven(transformers.LlamaForCausalLM(config))

    def call(ids: Any, mask: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        logits = network(ids, mask, past_key_values=cache, use_cache=True).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    slots = [f"{layer}.{kind}" for layer in range(2) for kind in ("key", "value")]
    inputs = {"input_ids": tokens(2, 3), "attention_mask": torch.ones(2, 8, dtype=torch.int64)}
    dynamic = {"input_ids": ROWS, "attention_mask": {0: "batch", 1: "total"}}
    for slot in slots:
        inputs[f"past.{slot}"] = torch.randn(2, 2, 5, 16)
        dynamic[f"past.{slot}"] = {0: "batch", 2: "past"}
    outputs = ["logits", *(f"present.{slot}" for slot in slots)]
    return Program(network, call, inputs, outputs, dynamic)


def lstm_tagger() -> Program:
    """Two bidirectional layers, over rows of different lengths."""
    layers = torch.nn.ModuleList(
        [
            torch.nn.Embedding(1000, 32),
            torch.nn.LSTM(32, 48, num_layers=2, bidirectional=True, batch_first=True),
            torch.nn.Linear(96, 9),
        ]
    )
    embedding, recurrence, classifier = enliven(layers)

    def call(ids: Any, mask: Any) -> Any:
        packed = rnn.pack_padded_sequence(embedding(ids), mask.sum(1), batch_first=True)
        states, (last, _) = recurrence(packed)
        return classifier(rnn.pad_packed_sequence(states, batch_first=True)[0]), last

    inputs = {"input_ids": tokens(1, 7), "attention_mask": torch.ones(1, 7, dtype=torch.int64)}
    return Program(layers, call, inputs, ["tags", "last"], dict.fromkeys(inputs, ROWS), opset=13)


def deberta() -> Program:
    config = transformers.DebertaV2Config(
        **SIZES, relative_attention=True, position_buckets=16, pos_att_type=["p2c", "c2p"]
    )
    return masked(transformers.DebertaV2Model(config), 17)


def mamba() -> Program:
    config = transformers.MambaConfig(
        vocab_size=1000, hidden_size=32, state_size=8, num_hidden_layers=2, use_cache=False
    )
    network = enliven(transformers.MambaForCausalLM(config))
    inputs = {"input_ids": tokens(2, 6)}
    dynamic = {"input_ids": {0: "batch"}}
    return Program(network, lambda ids: network(ids).logits, inputs, ["logits"], dynamic)


def gemma() -> Program:
    """Sliding windows, at an opset that has Attention and RMSNormalization."""
    config = transformers.Gemma3TextConfig(
        **SIZES,
        num_key_value_heads=1,
        head_dim=16,
        sliding_window=4,
        layer_types=["sliding_attention", "full_attention"],
        use_cache=False,
    )
    return masked(transformers.Gemma3ForCausalLM(config), 23)


def experts() -> Program:
    """Each token goes to two of four experts, so that their sizes depend on the data."""
    router = torch.nn.Linear(32, 4)
    networks = [
        torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.SiLU(), torch.nn.Linear(64, 32))
        for _ in range(4)
    ]

    def call(states: Any) -> Any:
        weights, chosen = router(states).softmax(-1).topk(2)
        result = torch.zeros_like(states)
        for number, expert in enumerate(networks):
            rows, ranks = torch.where(chosen == number)
            result[rows] += expert(states[rows]) * weights[rows, ranks, None]
        return result

    layers = enliven(torch.nn.ModuleList([router, *networks]))
    dynamic = {"states": {0: "tokens"}}
    return Program(layers, call, {"states": torch.randn(9, 32)}, ["mixed"], dynamic, opset=17)


def xlnet() -> Program:
    config = transformers.XLNetConfig(vocab_size=1000, d_model=32, n_layer=2, n_head=4, d_inner=64)
    return masked(transformers.XLNetModel(config), 17)


def fnet() -> Program:
    """Fourier transforms in place of attention."""
    network = enliven(transformers.FNetModel(transformers.FNetConfig(**SIZES)))
    inputs = {"input_ids": tokens(2, 7)}
    return Program(network, lambda ids: network(ids)[0], inputs, ["states"], {"input_ids": ROWS})


def beam_search() -> Program:
    """Decodes in a loop within the graph, until the best beam ends."""
    layers = [torch.nn.Embedding(1000, 16), torch.nn.Linear(32, 16), torch.nn.Linear(16, 20)]
    embedding, cell, classifier = network = enliven(torch.nn.ModuleList(layers))
    network.requires_grad_(False)

    def call(prompt: Any) -> Any:
        memory = embedding(prompt[0])

        def goes_on(step: Any, beams: Any, scores: Any) -> Any:
            return (step < 8) & (beams[0, -1] != 0)

        def extend(step: Any, beams: Any, scores: Any) -> Any:
            last = embedding(beams[:, -1])
            state = cell(torch.cat([last, (last @ memory.T).softmax(-1) @ memory], 1))
            totals = scores[:, None] + classifier(state.mul(4).tanh()).log_softmax(-1)
            scores, best = totals.flatten().topk(3)
            return step + 1, torch.cat([beams[best // 20, 1:], best[:, None] % 20], 1), scores

        start = (torch.tensor(0), torch.ones(3, 8).long(), torch.tensor([0.0, -9, -18]))
        return torch.while_loop(goes_on, extend, start)[1:]

    dynamic = {"input_ids": {1: "tokens"}}
    return Program(network, call, {"input_ids": tokens(1, 4)}, ["beams", "scores"], dynamic)


def convbert() -> Program:
    """Convolutions whose kernels depend on the tokens."""
    config = transformers.ConvBertConfig(**SIZES, embedding_size=32, conv_kernel_size=5)
    return masked(transformers.ConvBertModel(config), 18)


def bloom() -> Program:
    config = transformers.BloomConfig(vocab_size=1000, n_layer=2, n_head=4, use_cache=False)
    return masked(transformers.BloomForCausalLM(config), 17)


def rwkv() -> Program:
    config = transformers.RwkvConfig(
        vocab_size=1000, hidden_size=32, num_hidden_layers=2, use_cache=False
    )
    network = enliven(transformers.RwkvModel(config))
    dynamic = {"input_ids": {0: "batch"}}
    return Program(
        network, lambda ids: network(ids)[0], {"input_ids": tokens(2, 5)}, ["states"], dynamic, 17
    )
