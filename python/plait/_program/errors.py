"""Finds the user's line, for exceptions now and for errors and traces at run time."""

import sys
from pathlib import Path
from typing import TypeVar

import numpy as np

from plait._errors import Error

_LIBRARIES = (f"{Path(__file__).parent}/", f"{Path(np.__file__).parent}/")

Failure = TypeVar("Failure", bound=Exception)


class TraceError(Error, TypeError):
    """The code does something that cannot be traced."""


def user_line() -> str:
    """As "model.py:12". Without the folder, a module is the same wherever it is made."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return f"{frame.f_code.co_filename.rpartition('/')[2]}:{frame.f_lineno}"


def located(kind: type[Failure], message: str) -> Failure:
    return kind(f"{user_line()}: {message}")


def refusal(message: str) -> TraceError:
    return located(TraceError, message)
