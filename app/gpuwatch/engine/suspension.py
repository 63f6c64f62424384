"""What Ctrl+Z does. Hosts are in sessions of their own, so the terminal does not stop them."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from gpuwatch.engine.controls import Controls
    from gpuwatch.records.snapshot import Snapshot

_TIME_TO_TELL_HOSTS_S = 0.05
_WAIT_FOR_THE_ENGINE_S = 2.0


class Pausable(Protocol):
    def snapshot(self) -> Snapshot: ...
    def command(self, action: Callable[[Controls], object]) -> None: ...


@contextlib.contextmanager
def workers_paused(session: Pausable) -> Iterator[None]:
    """It takes no lock on the caller's thread, so a signal handler may use it."""
    told, paused_here = threading.Event(), threading.Event()

    def pause(controls: Controls) -> None:
        if not session.snapshot().asked.paused:
            paused_here.set()
            controls.toggle_pause()
        asyncio.get_running_loop().call_later(_TIME_TO_TELL_HOSTS_S, told.set)

    def resume(controls: Controls) -> None:
        if paused_here.is_set() and session.snapshot().asked.paused:
            controls.toggle_pause()

    session.command(pause)
    told.wait(_WAIT_FOR_THE_ENGINE_S)
    try:
        yield
    finally:
        session.command(resume)


def stop_until_continued(*, whole_job: bool) -> None:
    """The whole job includes a parent such as `make`, which the shell would go on waiting for.

    Unlike SIGSTOP, this does nothing where there is no shell to continue it, as under `ssh -t`.
    """
    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    try:
        os.kill(0 if whole_job else os.getpid(), signal.SIGTSTP)
    finally:
        signal.signal(signal.SIGTSTP, handler)


def is_in_background(terminal_fd: int) -> bool:
    try:
        return os.tcgetpgrp(terminal_fd) not in (0, os.getpgrp())
    except OSError:  # it has hung up, or is not this process's own
        return False
