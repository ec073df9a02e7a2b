"""The tracer behind plait.program."""

import numpy as np

if np.lib.NumpyVersion(np.__version__) < "2.1.0":
    raise ImportError(f"plait.program needs NumPy 2.1 or later, not {np.__version__}")

# Importing these registers their rules.
from . import creation, derived, indexing, joins, mathematics, products, reductions, views  # noqa: F401
