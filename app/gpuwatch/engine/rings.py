"""Reads a worker's ring from outside its host."""

from __future__ import annotations

import contextlib
import mmap

import numpy as np

from gpuwatch.host import ring
from gpuwatch.host.ring import CAPACITY
from gpuwatch.records import steps as names
from gpuwatch.records.steps import UNKNOWN_NS, Ints, Steps

# Of a ring that has overflowed, read only the newer half: the writer is at work on the older.
_READ_AFTER_OVERFLOW = CAPACITY // 2


class RingReader:
    def __init__(self, fd: int, offset: int, origin_ns: int) -> None:
        self.phases: list[str] = []
        self._origin_ns = origin_ns
        self._memory = mmap.mmap(fd, ring.RING_BYTES, offset=offset)
        self._header = memoryview(self._memory)[: ring.HEADER_BYTES].cast("q")
        columns = np.frombuffer(self._memory, np.int64, offset=ring.HEADER_BYTES)
        self._columns = columns.reshape(ring.COLUMN_COUNT, CAPACITY)
        self._taken = 0
        self._last_end_ns = 0

    @property
    def paused(self) -> bool:
        return bool(self._header[ring.PAUSED])

    @property
    def warm_since_ns(self) -> int | None:
        warm_ns = self._header[ring.WARM_NS]
        return warm_ns - self._origin_ns if warm_ns else None

    @property
    def next_start_ns(self) -> int | None:
        """When the first step not yet taken began, if it has."""
        start_ns = int(self._columns[ring.START, self._taken % CAPACITY])
        return start_ns - self._origin_ns if start_ns and start_ns >= self._last_end_ns else None

    def take(self) -> Steps | None:
        """The steps finished since the last call."""
        count = self._header[ring.COUNT]
        if count == self._taken:
            return None
        first = self._taken if count - self._taken < CAPACITY else count - _READ_AFTER_OVERFLOW
        ordinal = np.arange(first, count)
        used = self._header[ring.COLUMNS_USED]
        wanted = [each for each in range(ring.FIRST_PHASE + len(self.phases)) if used >> each & 1]
        slots = ordinal % CAPACITY
        copies = {column: self._columns[column, slots] for column in wanted}
        overwritten = max(0, self._header[ring.COUNT] - CAPACITY + 1 - first)
        start, end = copies[ring.START][overwritten:], copies[ring.END][overwritten:]
        # A processor may show the count before the times. Such steps wait for the next call.
        unready = np.flatnonzero((end < start) | (start < max(1, self._last_end_ns)))
        ready = slice(overwritten, overwritten + int(unready[0] if len(unready) else len(start)))
        if ready.start == ready.stop:
            return None
        return self._build(ordinal[ready], {column: each[ready] for column, each in copies.items()})

    def _build(self, ordinal: Ints, columns: dict[int, Ints]) -> Steps:
        start, end = columns[ring.START], columns[ring.END]
        durations: dict[str, Ints] = {}
        if (arrival := columns.get(ring.ARRIVAL)) is not None:
            durations[names.QUEUE] = np.where(arrival > 0, (start - arrival).clip(0), UNKNOWN_NS)
        if (launched := columns.get(ring.LAUNCHED)) is not None:
            durations[names.DEVICE_WAIT] = np.where(launched > 0, end - launched, UNKNOWN_NS)
        if (device := columns.get(ring.DEVICE)) is not None:
            durations[names.DEVICE] = np.where(device > 0, device, UNKNOWN_NS)
        for column, phase in enumerate(self.phases, ring.FIRST_PHASE):
            if column in columns:
                durations[names.PHASE_PREFIX + phase] = columns[column]
        warm_ns = self._header[ring.WARM_NS]
        count = int(ordinal[-1]) + 1 - self._taken
        self._taken += count
        self._last_end_ns = int(end[-1])
        return Steps(
            count=count,
            ordinal=ordinal,
            start_ns=start - self._origin_ns,
            end_ns=end - self._origin_ns,
            items=np.nan_to_num(columns[ring.ITEMS].view(np.float64), posinf=0).clip(0),
            warm=(start >= warm_ns) & bool(warm_ns),
            durations=durations,
        )

    def close(self) -> None:
        """Give the memory back, since the file lives on for the host's other workers."""
        with contextlib.suppress(AttributeError, OSError):
            self._memory.madvise(mmap.MADV_REMOVE)
        del self._columns
        self._header.release()
        self._memory.close()
