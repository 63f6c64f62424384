"""Ends a session cleanly on a signal, or when its terminal goes away."""

from __future__ import annotations

import os
import select
import signal
import threading
import time
from types import FrameType
from typing import Protocol

_TIME_TO_PRINT_S = 1.0


class Stoppable(Protocol):
    stopped: threading.Event

    def stop(self) -> None: ...


class Interruption:
    """Stops the session at the first signal, and remembers the exit status that it calls for."""

    def __init__(self, session: Stoppable) -> None:
        self.status: int | None = None
        self._session = session
        self._happened = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._on_signal)

    def _on_signal(self, number: int, _: FrameType | None = None) -> None:
        self.status = self.status or 128 + number
        self._session.stop()
        self._happened.set()

    def guard_terminal(self, fd: int) -> None:
        """A dead or blocked terminal can leave Textual waiting for ever. Do not wait with it."""
        threading.Thread(target=self._await_hang_up, args=(fd,), daemon=True).start()
        threading.Thread(target=self._exit_in_the_end, daemon=True).start()

    def _await_hang_up(self, fd: int) -> None:
        poll = select.poll()
        poll.register(fd, 0)
        if any(events & select.POLLHUP for _, events in poll.poll()):
            self._on_signal(signal.SIGHUP)

    def _exit_in_the_end(self) -> None:
        self._happened.wait()
        self._session.stopped.wait()
        time.sleep(_TIME_TO_PRINT_S)
        os._exit(self.status or 1)
