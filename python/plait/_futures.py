"""Calls that do not block. No thread waits for any one of them."""

import atexit
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from plait import _native
from plait._errors import UnsupportedError


class _Call(Future[Any]):
    """It stays pending until it ends, so that `cancel` works while it runs."""

    def __init__(self, native: _native.PendingCall, pack: Callable[[list[Any]], Any]) -> None:
        super().__init__()
        self._work: tuple[_native.PendingCall, Callable[[list[Any]], Any]] | None = native, pack
        self._process = _process

    def cancel(self) -> bool:
        cancelled = super().cancel()  # First, or the call's failure might get here before it.
        if (work := self._work) is not None:
            work[0].cancel()
        return cancelled

    def result(self, timeout: float | None = None) -> Any:
        self._refuse_endless_wait()
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._refuse_endless_wait()
        return super().exception(timeout)

    def _refuse_endless_wait(self) -> None:
        if self._work is None or self.cancelled():
            return
        if self._process is not _process:
            raise UnsupportedError("this call was made before a fork, and ends only in the parent")
        if threading.current_thread() is _process.thread:
            raise UnsupportedError(
                "a future's callback cannot wait for another call, since its thread delivers all"
                " results"
            )

    def _finish(self) -> None:
        assert self._work is not None
        native, pack = self._work
        try:
            results = pack(native.finish())
        except BaseException as error:
            del native, pack  # The traceback keeps this frame, and need not keep the context.
            self._settle(self.set_exception, error)
        else:
            self._settle(self.set_result, results)

    def _settle(self, setter: Callable[[Any], None], outcome: Any) -> None:
        self._work = None
        self._process.calls.discard(self)
        if self.set_running_or_notify_cancel():
            setter(outcome)


class _Process:
    """What a fork does not inherit: the pending calls, and the thread that sees them end."""

    def __init__(self) -> None:
        self.calls: set[_Call] = set()
        self._lock = threading.Lock()
        self.thread: threading.Thread | None = None

    def add(self, call: _Call) -> None:
        with self._lock:
            if self.thread is None:
                thread = threading.Thread(target=self._serve, name="plait-results", daemon=True)
                thread.start()
                self.thread = thread
        self.calls.add(call)

    @staticmethod
    def _serve() -> None:
        while True:
            ended = _native.wait_for_calls()
            while ended:
                try:
                    ended.pop(0)._finish()
                except BaseException:  # Such as SystemExit, which a Future lets through.
                    logging.getLogger("plait").exception("a future's callback raised")


def submit(native: _native.PendingCall, pack: Callable[[list[Any]], Any]) -> Future[Any]:
    """`pack` makes the future's result of a list of results."""
    call = _Call(native, pack)
    _process.add(call)
    try:
        native.start(call)
    except BaseException:
        call.cancel()
        _process.calls.discard(call)
        raise
    return call


def _start_afresh() -> None:
    global _process
    _process = _Process()


@atexit.register
def _cancel_all() -> None:
    for call in list(_process.calls):
        call.cancel()


_process = _Process()
os.register_at_fork(after_in_child=_start_afresh)
