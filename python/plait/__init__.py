"""Plait compiles a tensor program, and runs it across CPU, Vulkan and CUDA devices.

model = plait.compile("model.onnx")
y = model(x)

The names in `__all__` are public, here and in plait.program and plait.backend.
"""

from plait import _exports, _native
from plait._compile import compile, plan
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
from plait._ort_value import IOBinding, OrtValue
from plait._parameters import Parameters
from plait._session import InferenceSession, ModelMetadata, NodeArg
from plait._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from plait._state import State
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
    "ExecutionMode",
    "ExecutionOrder",
    "FailedCheckError",
    "Function",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InputTypeError",
    "InternalError",
    "InvalidArgumentError",
    "ModelMetadata",
    "Module",
    "NodeArg",
    "NotFoundError",
    "OrtValue",
    "Parameters",
    "ResourceExhaustedError",
    "Results",
    "RunOptions",
    "SessionOptions",
    "Signature",
    "State",
    "Tensor",
    "TensorInfo",
    "UnsupportedError",
    "compile",
    "devices",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "load",
    "plan",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]

_exports.adopt(globals())
