"""Small networks for speech and sound, with random weights."""

from typing import Any

import torch
import transformers

from benchmarks.zoo.program import Program, enliven, tokens


def whisper() -> Program:
    config = transformers.WhisperConfig(
        vocab_size=1000,
        d_model=64,
        encoder_layers=2,
        decoder_layers=2,
        encoder_attention_heads=4,
        decoder_attention_heads=4,
        encoder_ffn_dim=128,
        decoder_ffn_dim=128,
        max_source_positions=100,
        **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 0),
    )
    network = enliven(transformers.WhisperForConditionalGeneration(config))
    return Program(
        network,
        lambda mel, ids: network(mel, decoder_input_ids=ids, use_cache=False).logits,
        {"mel": torch.randn(2, 80, 200), "input_ids": tokens(2, 5)},
        ["logits"],
        {"mel": {0: "batch"}, "input_ids": {0: "batch", 1: "tokens"}},
    )


def wav2vec2() -> Program:
    config = transformers.Wav2Vec2Config(
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=128,
        conv_dim=(32,) * 7,
        num_conv_pos_embeddings=16,
        num_conv_pos_embedding_groups=4,
    )
    network = enliven(transformers.Wav2Vec2ForCTC(config))
    return Program(
        network,
        lambda audio: network(audio).logits,
        {"audio": torch.randn(2, 4000)},
        ["logits"],
        {"audio": {0: "batch", 1: "samples"}},
        opset=14,
    )


def hifigan() -> Program:
    config = transformers.SpeechT5HifiGanConfig(
        upsample_initial_channel=64,
        upsample_rates=[4, 4, 2],
        upsample_kernel_sizes=[8, 8, 4],
        resblock_kernel_sizes=[3, 7],
        resblock_dilation_sizes=[[1, 3], [1, 5]],
    )
    network = enliven(transformers.SpeechT5HifiGan(config))
    dynamic = {"mel": {0: "batch", 1: "frames"}}
    return Program(network, network, {"mel": torch.randn(2, 9, 80)}, ["audio"], dynamic)


def encodec() -> Program:
    """Audio to codes, and back."""
    config = transformers.EncodecConfig(
        num_filters=4,
        hidden_size=16,
        codebook_size=64,
        upsampling_ratios=[5, 4, 2],
        target_bandwidths=[12.0],
    )
    network = enliven(transformers.EncodecModel(config))
    for layer in network.quantizer.layers:
        layer.codebook.embed.normal_()

    def call(audio: Any) -> Any:
        codes = network.quantizer.encode(network.encoder(audio))
        return codes, network.decoder(network.quantizer.decode(codes))

    inputs = {"audio": torch.randn(2, 1, 810)}
    dynamic = {"audio": {0: "batch", 2: "samples"}}
    return Program(network, call, inputs, ["codes", "decoded"], dynamic, opset=17)


def keyword_spotter() -> Program:
    """A spectrogram in the graph, then a convolution and a GRU."""
    layers = torch.nn.ModuleList(
        [torch.nn.Conv1d(65, 32, 5, stride=2), torch.nn.GRU(32, 24), torch.nn.Linear(24, 12)]
    )
    convolution, recurrence, classifier = enliven(layers)
    window = torch.hann_window(128)

    def call(audio: Any) -> Any:
        spectrum = torch.stft(audio, 128, 64, window=window, return_complex=False)
        features = convolution(spectrum.square().sum(-1).log1p()).relu()
        return classifier(recurrence(features.permute(2, 0, 1))[1][0]).log_softmax(-1)

    dynamic = {"audio": {0: "batch", 1: "samples"}}
    return Program(layers, call, {"audio": torch.randn(1, 2000)}, ["scores"], dynamic, opset=17)


def conformer() -> Program:
    """With relative positions, and a mask over padded audio."""
    config = transformers.Wav2Vec2ConformerConfig(
        vocab_size=32,
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=4,
        intermediate_size=64,
        conv_dim=(16,) * 7,
        num_conv_pos_embedding_groups=4,
        max_source_positions=100,
    )
    network = enliven(transformers.Wav2Vec2ConformerForCTC(config))
    inputs = {"audio": torch.randn(2, 4000), "attention_mask": torch.ones(2, 4000).long()}
    dynamic = {name: {0: "batch", 1: "samples"} for name in inputs}
    return Program(network, lambda *x: network(*x).logits, inputs, ["logits"], dynamic, 17)


def speaker() -> Program:
    """WavLM, pooled into a vector for the voice."""
    config = transformers.WavLMConfig(
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=64,
        conv_dim=(16,) * 7,
        num_conv_pos_embedding_groups=4,
        tdnn_dim=(16,) * 5,
    )
    network = enliven(transformers.WavLMForXVector(config))
    inputs = {"audio": torch.randn(2, 8000)}
    dynamic = {"audio": {0: "batch", 1: "samples"}}
    return Program(network, lambda x: network(x).embeddings, inputs, ["voice"], dynamic, 17)
