"""A folder of compiled modules, which threads and processes share.

Entries appear by renaming and are never changed, so reading takes no lock, and one that is evicted
stays good for whoever has it mapped.
"""

import fcntl
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from plait._errors import Error, InvalidArgumentError
from plait._module import Module, load_as

_DEFAULT_SIZE = "8GiB"
_MOST_ENTRIES = 2000
_UNITS = {"": 1, "B": 1} | {
    f"{prefix}{ending}": base**power
    for power, prefix in enumerate("KMGT", 1)
    for ending, base in (("B", 1000), ("iB", 1024))
}
_ENTRY = re.compile(r"[0-9a-f]{64}\.(plait|digest)")
_SCRATCH = "plait-scratch-"
_ABANDONED_AFTER_S = 24 * 3600
# A file that is changed twice within one tick of its file system's clock may look unchanged.
_SETTLED_AFTER_NS = 2 * 10**9


def _size_limit() -> int:
    text = os.environ.get("PLAIT_MODULE_CACHE_SIZE") or _DEFAULT_SIZE
    match = re.fullmatch(r"(\d+(?:\.\d+)?)(\w*)", text)
    if match is None or match[2] not in _UNITS:
        raise InvalidArgumentError(f"PLAIT_MODULE_CACHE_SIZE is {text!r}, not a size such as 2GiB")
    return int(float(match[1]) * _UNITS[match[2]])


def _default_folder() -> Path | None:
    chosen = os.environ.get("PLAIT_MODULE_CACHE")
    if chosen:
        return None if chosen == "off" else Path(chosen)
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "plait", "modules")
    except RuntimeError:  # There is no home.
        return None


def digest_of(value: object) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else ascii(value).encode()).hexdigest()


class Cache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._limit = _size_limit()
        # Modules are native code, so nobody else may write here.
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    @classmethod
    def open(cls, choice: bool | str | os.PathLike[str]) -> "Cache | None":
        """None if it is turned off, or if the usual folder cannot be written."""
        if isinstance(choice, str | os.PathLike):
            return cls(Path(choice))
        folder = _default_folder() if choice else None
        with suppress(OSError):
            if folder is not None:
                cache = cls(folder)
                return cache if os.access(folder, os.W_OK) else None
        return None

    def digest_of_file(self, path: Path) -> str:
        """Of its contents, which are read only if the file has changed since they last were."""
        status = path.stat()
        identity = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
        note = self._folder / f"{digest_of((identity, status.st_ctime_ns))}.digest"
        with suppress(OSError, ValueError):
            if re.fullmatch("[0-9a-f]{64}", known := note.read_text()):
                os.utime(note)
                return known
        settled = time.time_ns() - status.st_ctime_ns > _SETTLED_AFTER_NS
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if settled:
            with suppress(OSError):
                note.write_text(digest)  # One that is half written is not believed.
        return digest

    def find(self, key: str, name: str) -> Module | None:
        """None if the entry is absent or damaged."""
        path = self._folder / f"{key}.plait"
        try:
            os.utime(path)
            return load_as(name, path, verify_weights=True)
        except (OSError, Error):
            return None

    @contextmanager
    def turn_to_compile(self, key: str) -> Iterator[None]:
        """Those who want the same module wait for the first. Locks are few, so that they need never
        be removed, and end with their process."""
        with (self._folder / f"{key[:2]}.lock").open("a") as lock:
            with suppress(OSError):  # Without locks, work is merely repeated.
                fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                with suppress(OSError):  # Closing is not enough if a fork has the file too.
                    fcntl.flock(lock, fcntl.LOCK_UN)

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        """A folder from which `store` can take a module."""
        return tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=self._folder)

    def store(self, key: str, module: Path) -> None:
        with suppress(OSError):
            if module.stat().st_size <= self._limit:
                module.replace(self._folder / f"{key}.plait")
            self._evict()

    def _evict(self) -> None:
        """Keeps the entries that were used last. It touches nothing that it did not make."""
        entries, long_ago = [], time.time() - _ABANDONED_AFTER_S
        for item in list(os.scandir(self._folder)):
            with suppress(FileNotFoundError):
                status = item.stat()
                if _ENTRY.fullmatch(item.name):
                    entries.append((status.st_mtime_ns, status.st_size, item.path))
                elif item.name.startswith(_SCRATCH) and status.st_mtime < long_ago:
                    shutil.rmtree(item.path, ignore_errors=True)
        total = 0
        for count, (_, size, path) in enumerate(sorted(entries, reverse=True)):
            total += size
            if total > self._limit or count >= _MOST_ENTRIES:
                Path(path).unlink(missing_ok=True)
