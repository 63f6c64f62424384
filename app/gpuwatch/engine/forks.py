"""A process that the template has forked. Its parent is the keeper, which says how it ended."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Sequence

import psutil

UNKNOWN_STATUS = 256  # no process exits with it


class Fork:
    """It has `pid`, `poll` and `kill` as a `Popen` does."""

    def __init__(self, pid: int, mark: str, first_fd: int, own_socket: socket.socket) -> None:
        self.pid = pid
        self.mark = mark
        self.status: int | None = None
        self.has_keeper = True
        self._first_fd = first_fd
        self._socket = own_socket
        self._process: psutil.Process | None = None
        with contextlib.suppress(psutil.Error):
            self._process = psutil.Process(pid)

    def start(self, output_fd: int, fds: Sequence[int]) -> dict[int, int]:
        """Make it a host, whose channel is the first of `fds`. Gives their numbers over there."""
        with self._socket, contextlib.suppress(ConnectionError):  # `poll` tells of its death
            socket.send_fds(self._socket, [b"!"], [output_fd, *fds])
        return {fd: number for number, fd in enumerate(fds, self._first_fd)}

    def dismiss(self) -> None:
        """One that was never started then ends."""
        self._socket.close()

    def poll(self) -> int | None:
        if self.status is None and not self.has_keeper and not self._is_alive():
            self.status = UNKNOWN_STATUS
        return self.status

    def kill(self) -> None:
        if self._process:
            with contextlib.suppress(psutil.Error):
                self._process.kill()

    def _is_alive(self) -> bool:
        with contextlib.suppress(psutil.Error):
            if self._process and self._process.is_running():
                return self._process.status() != psutil.STATUS_ZOMBIE
        return False
