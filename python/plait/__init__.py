"""Plait compiles a tensor program, and runs it across CPU, Vulkan and CUDA devices.

model = plait.compile("model.onnx")
y = model(x)
"""

from plait import _native
from plait._compile import compile
from plait._errors import (
    CancelledError,
    CompileError,
    DataLossError,
    DeadlineExceededError,
    DeviceError,
    Error,
    FailedCheckError,
    InputTypeError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    UnsupportedError,
)
from plait._function import Function, Results
from plait._module import Context, Module, devices, load
from plait._native import Tensor
from plait._parameters import Parameters
from plait._types import Device, Signature, TensorInfo

__version__ = _native.version

__all__ = [
    "CancelledError",
    "CompileError",
    "Context",
    "DataLossError",
    "DeadlineExceededError",
    "Device",
    "DeviceError",
    "Error",
    "FailedCheckError",
    "Function",
    "InputTypeError",
    "InternalError",
    "InvalidArgumentError",
    "Module",
    "NotFoundError",
    "Parameters",
    "ResourceExhaustedError",
    "Results",
    "Signature",
    "Tensor",
    "TensorInfo",
    "UnsupportedError",
    "compile",
    "devices",
    "load",
]
