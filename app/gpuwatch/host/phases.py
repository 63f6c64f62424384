"""Times the named parts of a step into the worker's ring."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpuwatch.host.cuda import Streams
from gpuwatch.host.ring import FIRST_PHASE, MAX_PHASES, RingWriter


class Phases:
    def __init__(self, ring: RingWriter, streams: Streams, on_new: Callable[[str], None]) -> None:
        self._ring = ring
        self._streams = streams
        self._on_new = on_new
        self._columns: dict[str, memoryview] = {}
        self._overflowed = False
        self._wall_ns: dict[str, int] = {}
        self._events: list[tuple[str, object, object]] = []

    @property
    def in_use(self) -> bool:
        return bool(self._columns)

    @contextmanager
    def time(self, name: str) -> Iterator[None]:
        name = str(name)
        if name not in self._columns and not self._overflowed:
            self._overflowed = len(self._columns) == MAX_PHASES
            if not self._overflowed:
                self._columns[name] = self._ring.use(FIRST_PHASE + len(self._columns))
            self._on_new(name)
        # On CUDA the clock would time the launches alone.
        first_event = self._streams.mark() if self._streams.device else None
        start_ns = time.monotonic_ns()
        try:
            yield
        finally:
            if first_event is None:
                self._wall_ns[name] = self._wall_ns.get(name, 0) + time.monotonic_ns() - start_ns
            else:
                self._events.append((name, first_event, self._streams.mark()))

    def begin_step(self) -> None:
        self._wall_ns.clear()
        self._events.clear()

    def write(self, slot: int) -> None:
        """Call once the step's device work is over."""
        totals_ns = self._wall_ns
        for name, first, second in self._events:
            totals_ns[name] = totals_ns.get(name, 0) + self._streams.between_ns(first, second)
        for name, column in self._columns.items():
            column[slot] = totals_ns.get(name, 0)
