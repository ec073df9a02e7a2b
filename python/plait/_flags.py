"""Keyword arguments as the flags of plait-compile, and as device specs."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

# One spec, or one for each logical device, in order. The keys of a dict name the devices.
DeviceSpecs = str | Iterable[str] | Mapping[str, str] | None


def specs_of(device: DeviceSpecs) -> list[str]:
    if isinstance(device, Mapping):
        specs = specs_of(list(device.values()))
        return [f"{name}={spec}" for name, spec in zip(device, specs, strict=True)]
    if device is None:
        return []
    given = [device] if isinstance(device, str) or not isinstance(device, Iterable) else [*device]
    for spec in given:
        if not isinstance(spec, str) or "\0" in spec:
            raise TypeError(f'a device is given by its spec, such as "cpu,threads=2", not {spec!r}')
    return given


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
        if option == "device":
            flags += [f"{flag}={spec}" for spec in specs_of(value)]
        elif value is True:
            flags.append(flag)
        elif isinstance(value, Mapping):
            flags += [f"{flag}={_entry(option, *item)}" for item in value.items()]
        elif isinstance(value, list | tuple):
            flags += [f"{flag}={_text(item)}" for item in value]
        elif isinstance(value, set | frozenset):
            raise TypeError(f"the order of {option} counts, so pass a list and not a set")
        elif value is not None and value is not False:
            flags.append(f"{flag}={_text(value)}")
    return flags
