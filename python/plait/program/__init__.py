"""Builds programs by tracing NumPy code.

@plait.program.traced(Spec(("batch", 3)))
def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)
"""

import numpy as _np

if _np.lib.NumpyVersion(_np.__version__) < "2.1.0":
    raise ImportError(f"plait.program needs NumPy 2.1 or later, not {_np.__version__}")

# Importing these registers their rules.
from . import derived, joins, products, reductions, views  # noqa: F401
from .array import Array
from .control import State, cond, fori_loop, while_loop
from .creation import arange, asarray, eye, full, linspace, ones, tri, zeros
from .definition import Spec
from .dimensions import Dim
from .errors import TraceError
from .imports import HostFunction, external
from .indexing import at
from .mathematics import erf
from .modules import Function, Program, trace, traced
from .protocol import supported
from .scope import device
from .sharding import shard
from .specialised import jit

__all__ = [
    "Array",
    "Dim",
    "Function",
    "HostFunction",
    "Program",
    "Spec",
    "State",
    "TraceError",
    "arange",
    "asarray",
    "at",
    "cond",
    "device",
    "erf",
    "external",
    "eye",
    "fori_loop",
    "full",
    "jit",
    "linspace",
    "ones",
    "shard",
    "supported",
    "trace",
    "traced",
    "tri",
    "while_loop",
    "zeros",
]
