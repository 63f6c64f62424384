"""Copies a worker's new steps out of its ring. A cluster's node runs this, and may lack numpy."""

from __future__ import annotations

import contextlib
import mmap

from gpuwatch.host import ring
from gpuwatch.host.ring import CAPACITY, WORD
from gpuwatch.records.cluster import RingCopy

# Of a ring that has overflowed, read only the newer half: the writer is at work on the older.
_READ_AFTER_OVERFLOW = CAPACITY // 2
_STEPS_IN_FLIGHT = 64  # far more than a processor's pending stores can hold


class RingTap:
    def __init__(self, fd: int, offset: int) -> None:
        self._memory = mmap.mmap(fd, ring.RING_BYTES, offset=offset)
        self._words = memoryview(self._memory).cast("q")
        self._taken = 0
        self._last_end_ns = 0

    def copy(self) -> RingCopy:
        words, taken = self._words, self._taken
        count = words[ring.COUNT]
        first = taken if count - taken < CAPACITY else count - _READ_AFTER_OVERFLOW
        stop = self._first_unready(first, count)
        used = words[ring.COLUMNS_USED] if stop > first else 0
        columns = {
            column: self._slice(column, first, stop)
            for column in range(ring.COLUMN_COUNT)
            if used >> column & 1
        }
        overwritten = max(0, words[ring.COUNT] - CAPACITY + 1 - first)
        if first + overwritten >= stop:
            columns = {}
        else:
            columns = {column: data[overwritten * WORD :] for column, data in columns.items()}
            self._taken = stop
            self._last_end_ns = memoryview(columns[ring.END]).cast("q")[-1]
        start_ns = self._time(ring.START, self._taken)
        return RingCopy(
            first=first + overwritten,
            count=self._taken - taken,
            columns=columns,
            warm_ns=words[ring.WARM_NS],
            paused=bool(words[ring.PAUSED]),
            next_start_ns=start_ns if start_ns >= self._last_end_ns else 0,
        )

    def _first_unready(self, first: int, count: int) -> int:
        """A processor may show the count before the times. Such steps wait for the next copy."""
        earliest_ns = max(1, self._last_end_ns)
        for ordinal in range(max(first, count - _STEPS_IN_FLIGHT), count):
            if not earliest_ns <= self._time(ring.START, ordinal) <= self._time(ring.END, ordinal):
                return ordinal
        return count

    def _time(self, column: int, ordinal: int) -> int:
        return self._words[ring.column_offset(column) // WORD + ordinal % CAPACITY]

    def _slice(self, column: int, first: int, stop: int) -> bytes:
        at, slot = ring.column_offset(column), first % CAPACITY
        end = slot + stop - first
        to_the_edge = self._memory[at + slot * WORD : at + min(end, CAPACITY) * WORD]
        return to_the_edge + self._memory[at : at + max(0, end - CAPACITY) * WORD]

    def close(self) -> None:
        """Give the memory back, since the file lives on for the host's other workers."""
        with contextlib.suppress(AttributeError, OSError):
            self._memory.madvise(mmap.MADV_REMOVE)
        self._words.release()
        self._memory.close()
