"""The exceptions. Each is also the built-in one that a caller would expect, if there is one."""

import itertools
import re
import traceback


class Error(Exception):
    """The base of all that the compiler and the runtime raise."""


class CompileError(Error, ValueError):
    """The compiler refused a model or an option."""


class InvalidArgumentError(Error, ValueError):
    """An input, a device spec or a file is not what it must be."""


class InputTypeError(InvalidArgumentError, TypeError):
    """An input is missing, unknown, or of a type that cannot be converted without loss."""


class NotFoundError(Error, LookupError):
    """A function, an import or a device does not exist."""


class UnsupportedError(Error, NotImplementedError):
    """It is valid, but beyond this build or this machine."""


class DataLossError(Error):
    """A file is damaged, or a context's state has been lost."""


class ResourceExhaustedError(Error, MemoryError):
    """Memory, a budget or a stated limit ran out."""


class DeadlineExceededError(Error, TimeoutError):
    """A call ran out of time."""


class CancelledError(Error):
    """A call was cancelled."""


class FailedCheckError(Error, ValueError):
    """The running program found a bad index or shape."""


class DeviceError(Error):
    """A driver or a device failed."""


class InternalError(Error):
    """Plait has a bug."""


# In the order of plait_code.
_BY_CODE = (
    Error,
    InvalidArgumentError,
    NotFoundError,
    UnsupportedError,
    DataLossError,
    ResourceExhaustedError,
    DeadlineExceededError,
    CancelledError,
    FailedCheckError,
    DeviceError,
    InternalError,
)

# Only a message passes through the runtime, so a host function's exception waits here under a
# number. That of a cancelled call is never asked for, hence the limit.
_MOST_IN_TRANSIT = 256
_in_transit: dict[int, BaseException] = {}
_numbers = itertools.count()
_TICKET = re.compile(r"\[exception (\d+)\] ")


def to_message(exception: BaseException) -> str:
    """A message for which from_code gives `exception` back, once."""
    number = next(_numbers)
    _in_transit[number] = exception
    _in_transit.pop(number - _MOST_IN_TRANSIT, None)
    summary = traceback.format_exception_only(exception)[0].splitlines()[0]
    return f"[exception {number}] {summary.encode(errors='replace').decode()}"


def from_code(code: int, message: str) -> BaseException:
    """The exception for an error of the C API."""
    kind = _BY_CODE[code] if code < len(_BY_CODE) else Error
    if "host function" in message and (ticket := _TICKET.search(message)):
        exception = _in_transit.pop(int(ticket[1]), None)
        if exception is not None and kind is FailedCheckError:
            return exception
        message = message.replace(ticket[0], "")
    return kind(message)
