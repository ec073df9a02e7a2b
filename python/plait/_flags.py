"""Keyword arguments as the flags of plait-compile."""

import os
from collections.abc import Mapping
from typing import Any


def _text(value: Any) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _dimension(name: str, extent: Any) -> str:
    """An extent is a number, (least, most), (least, most, typical), a range, or the flag's text."""
    if isinstance(extent, range) and extent.step == 1:
        extent = (extent.start, extent.stop - 1)
    if isinstance(extent, tuple | list) and len(extent) in (2, 3):
        extent = "..".join(map(str, extent[:2])) + "".join(f":{n}" for n in extent[2:])
    return f"{name}={extent}"


def _entry(option: str, key: str, value: Any) -> str:
    if option == "dim":
        return _dimension(key, value)
    return f"{key}{':' if option == 'state' else '='}{_text(value)}"


def flags_of(options: Mapping[str, Any]) -> list[str]:
    """True is a bare flag, and False or None is none. A list or a dict repeats the flag."""
    flags = []
    for option, value in options.items():
        flag = "--" + option.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif isinstance(value, Mapping):
            flags += [f"{flag}={_entry(option, *item)}" for item in value.items()]
        elif isinstance(value, list | tuple):
            flags += [f"{flag}={_text(item)}" for item in value]
        elif value is not None and value is not False:
            flags.append(f"{flag}={_text(value)}")
    return flags
