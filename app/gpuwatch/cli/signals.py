"""Ends a session cleanly on a signal, or when its terminal goes away, and heeds Ctrl+Z."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Protocol

from gpuwatch.engine.suspension import stop_until_continued

_TIME_TO_PRINT_S = 1.0
_STDERR = 2
_SHOW_CURSOR = b"\x1b[?25h"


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


@contextlib.contextmanager
def heeding_ctrl_z(
    while_stopped: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext,
) -> Iterator[None]:
    """For a command with a progress bar, which would leave the shell without a cursor."""

    def stop(*_: object) -> None:
        _show_cursor()
        with while_stopped():
            stop_until_continued(whole_job=False)

    before = signal.getsignal(signal.SIGTSTP)
    signal.signal(signal.SIGTSTP, stop if before is signal.SIG_DFL else before)
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, before)


def _show_cursor() -> None:
    if os.isatty(_STDERR) and os.environ.get("TERM") != "dumb":
        with contextlib.suppress(OSError):
            os.write(_STDERR, _SHOW_CURSOR)
