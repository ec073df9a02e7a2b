"""Builds programs by tracing NumPy code.

@plait.program.traced(Spec(("batch", 3)))
def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)
"""

from plait import _exports
from plait._program.array import Array
from plait._program.control import State, cond, fori_loop, while_loop
from plait._program.creation import arange, asarray, eye, full, linspace, ones, tri, zeros
from plait._program.definition import Spec
from plait._program.dimensions import Dim
from plait._program.errors import TraceError
from plait._program.imports import HostFunction, external
from plait._program.indexing import at
from plait._program.mathematics import erf
from plait._program.modules import Function, Program, trace, traced
from plait._program.protocol import supported
from plait._program.scope import device
from plait._program.sharding import shard
from plait._program.specialised import jit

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

_exports.adopt(globals())
