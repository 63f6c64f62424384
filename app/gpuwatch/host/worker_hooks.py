"""The `Hooks` of a worker that a host runs."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from gpuwatch.host.floor import Attention, Floor
from gpuwatch.host.hooks import Hooks
from gpuwatch.host.rendezvous import SharedLock

_WAIT_FOR_STEPS_S = 60.0  # a sibling may be stalled for good
_BETWEEN_NOTES_S = 0.2
_LONGEST_NOTE = 200


class WorkerHooks(Hooks):
    def __init__(
        self, send: Callable[..., None], floor: Floor, own: Attention, memory_lock: SharedLock
    ) -> None:
        self._send = send
        self._floor = floor
        self._own = own
        self._memory_lock = memory_lock
        self._compiling = False
        self._allocating = False
        self._next_note = 0.0

    @contextlib.contextmanager
    def compiling(self, patience_s: float = _WAIT_FOR_STEPS_S) -> Iterator[None]:
        if self._compiling:
            yield
            return
        # While one thread compiles, even eager siblings can raise.
        with self._floor.held(shown=True):
            self._compiling = True
            self._send("compiling")
            self._floor.await_rest(self._own, patience_s)
            began = time.monotonic()
            try:
                yield
            finally:
                self._compiling = False
                self._send("compiled", seconds=time.monotonic() - began)

    def allocating(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext() if self._allocating else self._memory_turn()

    @contextlib.contextmanager
    def _memory_turn(self) -> Iterator[None]:
        with self._memory_lock.held():
            self._allocating = True
            try:
                yield
            finally:
                self._allocating = False

    def note(self, text: str) -> None:
        if not text or time.monotonic() >= self._next_note:
            self._next_note = time.monotonic() + _BETWEEN_NOTES_S if text else 0.0
            self._send("note", text=text[:_LONGEST_NOTE])

    def count_in(self, unit: str) -> None:
        self._send("unit", unit=unit)

    def predict(self, step_ms: float) -> None:
        self._send("predicted", step_ms=float(step_ms))
