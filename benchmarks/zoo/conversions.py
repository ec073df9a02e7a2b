"""What ONNX Runtime's own tools make of a model. Each reads one file and writes another."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
from onnxruntime import quantization

from benchmarks import reference


def quantise(model: Path, result: Path, **options: Any) -> None:
    samples = (reference.make_inputs(model, {}, seed) for seed in range(8))
    reader = SimpleNamespace(get_next=lambda: next(samples, None))
    quantization.quantize_static(onnx.load(model), result, reader, per_channel=True, **options)


def to_qdq(model: Path, result: Path) -> None:
    quantise(model, result, quant_format=quantization.QuantFormat.QDQ)


def to_integer_operators(model: Path, result: Path) -> None:
    unsigned = quantization.QuantType.QUInt8
    quantise(
        model, result, quant_format=quantization.QuantFormat.QOperator, activation_type=unsigned
    )


def to_four_bits(model: Path, result: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(onnx.load(model), block_size=32)
    quantiser.process()
    onnx.save(quantiser.model.model, result)


def fuse_bert(model: Path, result: Path) -> None:
    from onnxruntime.transformers import optimizer

    optimizer.optimize_model(str(model), "bert", opt_level=0).save_model_to_file(str(result))
