"""Gives a writer a thread of its own, so that a slow or failing disk never stalls the run."""

from __future__ import annotations

import contextlib
import queue
import sqlite3
import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from gpuwatch.records.events import Event

# The events of one second share a commit, which comes after the screen has drawn them.
_GATHER_S = 0.3


class Writer(Protocol):
    def write(self, batch: Sequence[Event]) -> None: ...
    def close(self) -> None: ...


class BackgroundWriter:
    def __init__(self, writer: Writer, on_error: Callable[[Exception], None]) -> None:
        self.failed = False
        self._writer = writer
        self._on_error = on_error
        self._queue: queue.SimpleQueue[Event | threading.Event | None] = queue.SimpleQueue()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        self._thread.start()

    def put(self, event: Event) -> None:
        self._queue.put(event)

    def flush(self, timeout_s: float) -> bool:
        written = threading.Event()
        self._queue.put(written)
        return written.wait(timeout_s)

    def close(self, timeout_s: float) -> bool:
        """False if the disk did not take the last events in time."""
        self._queue.put(None)
        self._closing.set()
        self._thread.join(timeout_s)
        return not self._thread.is_alive()

    def _run(self) -> None:
        items: list[Event | threading.Event | None] = []
        while not any(item is None for item in items):
            items = [self._queue.get()]
            self._closing.wait(_GATHER_S)
            items += (self._queue.get() for _ in range(self._queue.qsize()))
            self._write([item for item in items if item and not isinstance(item, threading.Event)])
            for item in items:
                if isinstance(item, threading.Event):
                    item.set()
        with contextlib.suppress(OSError, sqlite3.Error):
            self._writer.close()

    def _write(self, batch: list[Event]) -> None:
        if batch and not self.failed:
            try:
                self._writer.write(batch)
            except Exception as error:
                self.failed = True
                self._on_error(error)
