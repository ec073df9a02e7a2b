"""Every model: where it comes from, and what it is run on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from benchmarks.reference import Maker, parse_extents


@dataclass(frozen=True)
class Download:
    repository: str
    file: str

    def __str__(self) -> str:
        return "ready-made"


@dataclass(frozen=True)
class Export:
    # MODULE:FUNCTION in `benchmarks.zoo`. The function gives a Program.
    program: str
    dynamo: bool

    def __str__(self) -> str:
        return "dynamo" if self.dynamo else "TorchScript"


@dataclass(frozen=True)
class Conversion:
    model: str
    # A function of benchmarks.zoo.conversions.
    tool: str

    def __str__(self) -> str:
        return "converted"


@dataclass(frozen=True)
class Model:
    family: str
    source: Download | Export | Conversion
    # One compiled module is run at each of these, separated by spaces.
    shapes: str = ""
    # The inputs for which reference.make_inputs has no fitting values.
    makers: Mapping[str, Maker] = field(default_factory=dict)
    # Whether a rounding error in one value can change a later one by a whole step.
    amplifies_rounding: bool = False

    def extents(self) -> list[dict[str, int]]:
        return [parse_extents(shape) for shape in self.shapes.split(" ")]


def dynamo(program: str) -> Export:
    return Export(program, dynamo=True)


def script(program: str) -> Export:
    return Export(program, dynamo=False)


def minilm(file: str) -> Download:
    return Download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")


ROWS = "batch=1,tokens=5 batch=3,tokens=19"
BATCHES = "batch=1 batch=3"
IMAGES = "batch=1,height=64,width=64 batch=2,height=96,width=64"
SENTENCES = "batch_size=1,sequence_length=128 batch_size=3,sequence_length=7"
STEPS = "batch=1,tokens=6,past=0,total=6 batch=2,tokens=1,past=6,total=7"

BENCHMARKS = {
    "minilm": Model("text encoder", minilm("model"), SENTENCES),
    "bert-base": Model("text encoder", dynamo("timed:bert_base")),
    "resnet-50": Model("convolutional", dynamo("timed:resnet_50")),
    "resnet-18": Model("convolutional", dynamo("timed:resnet_18")),
    "vit-base": Model("vision transformer", dynamo("timed:vit_base")),
    "gpt2-step": Model("decoder", dynamo("timed:gpt2_step")),
    "vae-decoder": Model("image decoder", dynamo("timed:vae_decoder")),
}

# Timed too, to show that speed carries over to other families.
FURTHER = {
    "densenet-121": Model("densely connected", dynamo("further:densenet_121")),
    "efficientnet-b0": Model("depthwise convolutional", dynamo("further:efficientnet_b0")),
    "mixer-base": Model("token mixing", dynamo("further:mixer_base")),
    "unet": Model("semantic segmentation", dynamo("further:unet")),
    "whisper-encoder": Model("speech recognition", dynamo("further:whisper_encoder")),
    "smollm-prompt": Model("decoder", dynamo("further:smollm_prompt")),
}

OTHERS = {
    "whisper": Model("speech recognition", dynamo("speech:whisper"), ROWS),
    "wav2vec2": Model(
        "speech recognition",
        script("speech:wav2vec2"),
        "batch=1,samples=4000 batch=2,samples=2345",
    ),
    "piper": Model(
        "speech synthesis",
        Download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        "batch_size=1,phonemes=5 batch_size=1,phonemes=9",
        {
            "input": lambda random, shape: random.integers(1, 60, shape),
            "input_lengths": lambda _, shape: np.full(shape, 5),
            "scales": lambda *_: [0, 1, 0],  # No noise, as no two runtimes draw the same.
        },
    ),
    "hifigan": Model("vocoder", dynamo("speech:hifigan"), "batch=1,frames=20 batch=2,frames=7"),
    "ssdlite": Model(
        "detection", script("vision:ssdlite"), "height=160,width=160 height=120,width=200"
    ),
    "mask-rcnn": Model(
        "instance segmentation",
        script("vision:mask_rcnn"),
        "height=96,width=96 height=80,width=120",
    ),
    "detr": Model("detection", script("vision:detr"), IMAGES),
    "t5": Model(
        "encoder-decoder",
        script("text:t5"),
        "batch=1,tokens=5,decoded=1 batch=3,tokens=19,decoded=11",
    ),
    "lstm-tagger": Model("recurrent", script("text:lstm_tagger"), ROWS),
    "llama": Model("decoder", dynamo("text:llama"), STEPS),
    "diffusion-unet": Model(
        "diffusion",
        script("vision:diffusion_unet"),
        "batch=2,height=8,width=8,tokens=7 batch=1,height=16,width=12,tokens=3",
        {"step": lambda *_: [37]},
    ),
    "mobilenet": Model("convolutional", script("vision:mobilenet"), BATCHES),
    "mobilenet-qdq": Model(
        "quantised, QDQ", Conversion("mobilenet", "to_qdq"), BATCHES, amplifies_rounding=True
    ),
    "mobilenet-int8": Model(
        "quantised, integer operators",
        Conversion("mobilenet", "to_integer_operators"),
        BATCHES,
        amplifies_rounding=True,
    ),
    "minilm-int8": Model(
        "quantised dynamically", minilm("model_quantized"), SENTENCES, amplifies_rounding=True
    ),
    "llama-4bit": Model("quantised weights", Conversion("llama", "to_four_bits"), STEPS),
    "minilm-fused": Model("fused by ONNX Runtime", Conversion("minilm", "fuse_bert"), SENTENCES),
    "encodec": Model(
        "audio codec", script("speech:encodec"), "batch=1,samples=810 batch=2,samples=1333"
    ),
    "keyword-spotter": Model(
        "spectrogram and GRU",
        script("speech:keyword_spotter"),
        "batch=1,samples=2000 batch=3,samples=1111",
    ),
    "kokoro": Model(
        "speech synthesis",
        Download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
        "sequence_length=4",
        {
            "input_ids": lambda random, shape: random.integers(1, 100, shape),
            "style": lambda random, shape: 0.1 * random.standard_normal(shape),
            "speed": lambda *_: [2],
        },
        amplifies_rounding=True,
    ),
    "deberta": Model("relative attention", script("text:deberta"), ROWS),
    "mamba": Model("state space", dynamo("text:mamba"), BATCHES),
    # The exporter's RotaryEmbedding is valid only at batch 1.
    "gemma": Model("sliding windows", dynamo("text:gemma"), "tokens=3 tokens=19"),
    "experts": Model("mixture of experts", script("text:experts"), "tokens=1 tokens=23"),
    "swin": Model("shifted windows", script("vision:swin"), BATCHES),
    "segformer": Model("semantic segmentation", script("vision:segformer"), IMAGES),
    "convnext": Model("convolutional", dynamo("vision:convnext"), IMAGES),
    "clip": Model("text and image", dynamo("vision:clip"), "batch=2,texts=3,tokens=9"),
    "raft": Model("optical flow", script("vision:raft")),
    "graph-attention": Model(
        "graph network",
        dynamo("structures:graph_attention"),
        "nodes=10,links=30 nodes=13,links=200",
        {"edges": lambda random, shape: random.integers(0, 10, shape)},
    ),
    "edge-convolution": Model(
        "point cloud",
        script("structures:edge_convolution"),
        "batch=1,points=20 batch=2,points=45",
    ),
    "recommender": Model(
        "embedding bags",
        dynamo("structures:recommender"),
        "batch=3,items=9 batch=7,items=30",
        {"offsets": lambda _, shape: np.arange(shape[0]) ** 2 // 2},
    ),
    "conformer": Model(
        "speech recognition",
        script("speech:conformer"),
        "batch=1,samples=4000 batch=2,samples=2345",
    ),
    "xlnet": Model("two-stream attention", script("text:xlnet"), ROWS),
    "fnet": Model("Fourier mixing", dynamo("text:fnet"), ROWS),
    "beam-search": Model("decoding loop", dynamo("text:beam_search"), "tokens=1 tokens=6"),
    "depth-anything": Model("depth", script("vision:depth_anything"), IMAGES),
    "rt-detr": Model("detection", script("vision:rt_detr"), BATCHES),
    "mobilevit": Model(
        "hybrid transformer",
        script("vision:mobilevit"),
        "height=64,width=64 batch=3,height=64,width=64",
    ),
    "super-resolution": Model(
        "image restoration",
        script("vision:super_resolution"),
        "height=16,width=16 batch=2,height=12,width=20",
    ),
    "video": Model(
        "3D convolutional",
        dynamo("vision:video"),
        "frames=4,height=16,width=16 batch=2,frames=5,height=21,width=12",
    ),
    "keypoints": Model(
        "pose", script("vision:keypoints"), "height=96,width=96 height=80,width=120"
    ),
    "forecaster": Model(
        "time series", dynamo("structures:forecaster"), "steps=40 batch=3,steps=61"
    ),
    "convbert": Model("dynamic convolution", dynamo("text:convbert"), ROWS),
    "bloom": Model("linear position bias", script("text:bloom"), ROWS),
    "rwkv": Model("linear recurrence", script("text:rwkv"), BATCHES),
    "speaker": Model(
        "speaker embedding", script("speech:speaker"), "samples=8000 batch=2,samples=9876"
    ),
    "retinanet": Model(
        "detection", script("vision:retinanet"), "height=128,width=128 height=100,width=170"
    ),
}

MODELS = BENCHMARKS | FURTHER | OTHERS
