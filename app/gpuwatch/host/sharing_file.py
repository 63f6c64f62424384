"""The one file in which a series' hosts keep what they share. Any host may die at any moment.

The header points to an index of the entries, and is written last, so a host that dies midway has
added nothing. The locks are POSIX record locks, which the kernel drops along with their process.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import hashlib
import mmap
import os
import pickle
import struct
import time
from collections.abc import Iterator
from typing import Any

_HEADER = struct.Struct("qqq")  # the start and end of the index, and the end of what is in use
_POLL_S = 0.02
_WHOLE_FILE = ""


class ShelfFile:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        # A mapping holds a copy of the descriptor, and closing one would drop all of our locks.
        self._mappings: list[mmap.mmap] = []

    def take_lock(self, name: str) -> None:
        # A blocking wait would not let a removed worker be interrupted.
        while not self._try_lock(name, fcntl.LOCK_EX):
            time.sleep(_POLL_S)

    @contextlib.contextmanager
    def locked(self, name: str) -> Iterator[None]:
        try:
            self.take_lock(name)
            yield
        finally:
            self._try_lock(name, fcntl.LOCK_UN)

    def is_held_elsewhere(self, name: str) -> bool:
        return not (self._try_lock(name, fcntl.LOCK_SH) and self._try_lock(name, fcntl.LOCK_UN))

    def _try_lock(self, name: str, kind: int) -> bool:
        byte = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
        try:
            fcntl.lockf(self._fd, kind if kind == fcntl.LOCK_UN else kind | fcntl.LOCK_NB, 1, byte)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EAGAIN):
                raise
            return False
        return True

    def look_up(self, name: str) -> Any:
        with self.locked(_WHOLE_FILE):
            place = self._index().get(name)
        return place and pickle.loads(os.pread(self._fd, place[1] - place[0], place[0]))

    @contextlib.contextmanager
    def extended(self, size: int) -> Iterator[int]:
        """Gives the offset of so many new bytes. `commit` goes inside the block."""
        with self.locked(_WHOLE_FILE):
            end = max(self._header()[2], _HEADER.size)
            start = round_up(end, mmap.ALLOCATIONGRANULARITY)
            os.ftruncate(self._fd, end)  # frees what a host that died left half written
            os.ftruncate(self._fd, start + size)
            try:
                yield start
            finally:  # after an error too, since this host may have mapped some of it
                self.write(0, _HEADER.pack(*self._header()[:2], os.fstat(self._fd).st_size))

    def commit(self, name: str, entry: object) -> None:
        start = os.fstat(self._fd).st_size
        index_start = self.write(start, pickle.dumps(entry))
        end = self.write(index_start, pickle.dumps(self._index() | {name: (start, index_start)}))
        self.write(0, _HEADER.pack(index_start, end, end))

    def write(self, offset: int, data: bytes | memoryview) -> int:
        """Not through a mapping, where a lack of room is a bus error. Gives where it ends."""
        left = memoryview(data).cast("B")
        while left:
            written = os.pwrite(self._fd, left, offset)
            offset, left = offset + written, left[written:]
        return offset

    def map(self, start: int, size: int) -> memoryview:
        """Copy-on-write: a host that writes to a page gets its own, and no other host sees it."""
        if not size:
            return memoryview(bytearray())
        self._mappings.append(mmap.mmap(self._fd, size, access=mmap.ACCESS_COPY, offset=start))
        return memoryview(self._mappings[-1])

    def _header(self) -> tuple[int, ...]:
        return _HEADER.unpack(os.pread(self._fd, _HEADER.size, 0).ljust(_HEADER.size, b"\0"))

    def _index(self) -> dict[str, tuple[int, int]]:
        start, end, _ = self._header()
        return dict(pickle.loads(os.pread(self._fd, end - start, start))) if end else {}


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
