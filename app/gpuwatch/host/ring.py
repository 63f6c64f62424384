"""The shared memory that a worker writes its timestamps to, and that the engine reads.

Writing takes no lock and no second thread, what was written survives a crash, and a step that
has not ended shows as a start later than the last end. Each column is an array of its own, so the
columns that a worker does not use take no memory.
"""

from __future__ import annotations

import mmap
import os
import tempfile

CAPACITY = 1 << 14
MAX_PHASES = 8
WORD = 8

# The header's words.
COUNT = 0  # steps finished; written after the step's columns
WARM_NS = 1  # when warm-up ended, or 0
COLUMNS_USED = 2  # a bit for each column
PAUSED = 3

# The columns. Times are monotonic nanoseconds, and 0 is unknown.
START, END, ITEMS, ARRIVAL, LAUNCHED, DEVICE, FIRST_PHASE = range(7)
COLUMN_COUNT = FIRST_PHASE + MAX_PHASES

HEADER_BYTES = 1 << 16  # keeps each ring aligned for any page size
RING_BYTES = HEADER_BYTES + COLUMN_COUNT * CAPACITY * WORD


def column_offset(column: int) -> int:
    return HEADER_BYTES + column * CAPACITY * WORD


def anonymous_file(name: str) -> int:
    """A file with no name to leak. On Linux it does not count against a small /dev/shm."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name)
    with tempfile.TemporaryFile(prefix=name) as file:
        return os.dup(file.fileno())


class RingWriter:
    def __init__(self, fd: int, offset: int) -> None:
        self._memory = memoryview(mmap.mmap(fd, RING_BYTES, offset=offset))
        self.header = self._memory[:HEADER_BYTES].cast("q")
        self.starts = self.use(START)
        self.ends = self.use(END)
        self.items = self.use(ITEMS).cast("B").cast("d")

    def use(self, column: int) -> memoryview:
        """Start on a column. From here on, every step must write to it."""
        self.header[COLUMNS_USED] |= 1 << column
        return self._memory[column_offset(column) : column_offset(column + 1)].cast("q")
