"""The memory and pipes through which a series' workers pace each other, across hosts.

The engine makes them and hands them down, but has no part in any step, so that drawing the
dashboard never delays a worker.
"""

from __future__ import annotations

import contextlib
import fcntl
import mmap
import os
import select
import threading
from collections.abc import Iterator, Sequence

from gpuwatch.host.ring import anonymous_file

# The shared words.
ROUND = 0
EMPTY_ROUNDS_LEFT = 1
EMPTY_ROUNDS_START_NS = 2
EMPTY_ROUND_NS = 3  # the mean time of a round with no step in it
ARRIVALS_FROM_NS = 4  # the engine writes it to start the arrivals afresh
CLAIMS_FROM_NS = 5  # the start that the workers last acted on
LAST_CLAIMED_NS = 6

# A seat's byte. A worker's seat is its index.
ABSENT, BUSY, WAITING = b"\0", b"\1", b"\2"
SEATS_AT = 64
SEATS = 4096 - SEATS_AT


class SharedLock:
    """Excludes threads and hosts alike. The kernel frees it if its holder dies."""

    def __init__(self, fd: int, byte: int, *, across_hosts: bool) -> None:
        self._fd = fd
        self._byte = byte
        self._across_hosts = across_hosts
        self._threads = threading.Lock()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        if not self._across_hosts:
            with self._threads:
                yield
            return
        fcntl.lockf(self._fd, fcntl.LOCK_EX, 1, self._byte)
        try:
            yield
        finally:
            fcntl.lockf(self._fd, fcntl.LOCK_UN, 1, self._byte)


class Rendezvous:
    def __init__(self, fds: Sequence[int], *, across_hosts: bool = True) -> None:
        self.fds = tuple(fds)
        memory_fd, *bell_fds = self.fds
        self._bells = (bell_fds[:2], bell_fds[2:])
        self.memory = mmap.mmap(memory_fd, SEATS_AT + SEATS)
        self.words = memoryview(self.memory)[:SEATS_AT].cast("q")
        self.state_lock = SharedLock(memory_fd, 0, across_hosts=across_hosts)
        self.memory_lock = SharedLock(memory_fd, 2, across_hosts=across_hosts)
        self.turn_lock = SharedLock(memory_fd, 1, across_hosts=across_hosts)

    @classmethod
    def create(cls) -> Rendezvous:
        memory_fd = anonymous_file("gpuwatch-rendezvous")
        os.ftruncate(memory_fd, SEATS_AT + SEATS)
        bell_fds = (*os.pipe(), *os.pipe())
        for fd in bell_fds:
            os.set_blocking(fd, False)
        return cls((memory_fd, *bell_fds))

    def set_seat(self, seat: int, state: bytes) -> None:
        self.memory[SEATS_AT + seat] = state[0]

    def end_round(self) -> None:
        """Wake all who wait. Rounds use two pipes in turn, so a bell rings until all have heard."""
        ended = self.words[ROUND]
        with contextlib.suppress(BlockingIOError):
            os.read(self._bells[(ended + 1) % 2][0], 64)
        self.words[ROUND] = ended + 1
        os.write(self._bells[ended % 2][1], b"!")

    def wait_for_bell(self, round_number: int, timeout_ms: int) -> bool:
        poll = select.poll()
        poll.register(self._bells[round_number % 2][0], select.POLLIN)
        return bool(poll.poll(timeout_ms))

    def close(self) -> None:
        self.words.release()
        self.memory.close()
        for fd in self.fds:
            os.close(fd)
