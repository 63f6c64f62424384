"""An app that gives the terminal back on Ctrl+Z."""

from __future__ import annotations

import asyncio
import contextlib
import signal
import time
from typing import ClassVar, TypeVar

from textual.app import App
from textual.binding import Binding, BindingType

from gpuwatch.engine.suspension import is_in_background, stop_until_continued

_Answer = TypeVar("_Answer")
_STDIN = 0
_LOOK_FOR_FG_S = 0.1


class SuspendableApp(App[_Answer]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+z", "stop_job(True)", priority=True)]

    def while_stopped(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def on_mount(self) -> None:
        if self.is_headless:
            return
        loop = asyncio.get_running_loop()
        # Textual's handlers take the terminal anew at any SIGCONT, and then leave it raw for good.
        signal.signal(signal.SIGCONT, signal.SIG_DFL)
        signal.signal(
            signal.SIGTSTP,
            lambda *_: loop.call_soon_threadsafe(self.call_later, self.action_stop_job, False),
        )

    def on_unmount(self) -> None:
        if not self.is_headless:
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)

    def action_stop_job(self, whole_job: bool) -> None:
        with self.suspend():
            with self.while_stopped():
                stop_until_continued(whole_job=whole_job)
            while is_in_background(_STDIN):  # after `bg` the run goes on, with no screen
                time.sleep(_LOOK_FOR_FG_S)
