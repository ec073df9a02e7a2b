"""Calls that do not block. No thread waits for any one of them."""

import atexit
import os
import queue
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
        if self._process is not _process and self._work is not None:
            raise UnsupportedError("this call was made before a fork, and ends only in the parent")
        return super().result(timeout)

    def start(self) -> None:
        assert self._work is not None
        self._work[0].start(self)

    def finish(self) -> None:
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
        self._thread: threading.Thread | None = None

    def add(self, call: _Call) -> None:
        with self._lock:
            if self._thread is None:
                thread = threading.Thread(target=self._serve, name="plait-results", daemon=True)
                thread.start()
                self._thread = thread
        self.calls.add(call)

    @staticmethod
    def _serve() -> None:
        while True:
            ended = _native.wait_for_calls()
            while ended:
                ended.pop(0).finish()


class Starter:
    """Starts the calls of one context, on a thread that lasts while there are any to start.

    The runtime runs a call's bytecode on the thread that starts it, until it first has to wait for
    a device. A long loop of scalars would so hold up the very thread that might cancel it.
    """

    _LINGER_S = 0.5

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._calls: queue.SimpleQueue[_Call] = queue.SimpleQueue()
        self._is_running = False
        self._process = _process

    def start(self, call: _Call) -> None:
        if self._process is not _process:
            self._reset()
        with self._lock:
            if not self._is_running:
                threading.Thread(target=self._serve, name="plait-starter", daemon=True).start()
                self._is_running = True
            self._calls.put(call)

    def _serve(self) -> None:
        while True:
            try:
                self._calls.get(timeout=self._LINGER_S).start()
            except queue.Empty:
                with self._lock:
                    if self._calls.empty():
                        self._is_running = False
                        return


def submit(
    native: _native.PendingCall, pack: Callable[[list[Any]], Any], starter: Starter | None
) -> Future[Any]:
    """`pack` makes the future's result of a list of results."""
    call = _Call(native, pack)
    _process.add(call)
    if starter is None:
        call.start()
    else:
        starter.start(call)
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
