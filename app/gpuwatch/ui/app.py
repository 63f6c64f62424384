"""The dashboard's wiring: keys become commands, and changes become snapshots."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import os
import sys
import threading
from collections.abc import Sequence
from typing import ClassVar

from textual.app import App
from textual.binding import Binding, BindingType
from textual.filter import LineFilter
from textual.notifications import SeverityLevel

from gpuwatch.errors import UsageError
from gpuwatch.render.lines import clean
from gpuwatch.render.raster import load_plotter
from gpuwatch.session import Session
from gpuwatch.ui.commands import COMMANDS
from gpuwatch.ui.help import HelpScreen
from gpuwatch.ui.look import DARK_THEME, LIGHT_THEME, AsciiFilter
from gpuwatch.ui.screen import MainScreen

_TOAST_S = 10
_GIL_SWITCH_S = 0.001


class Dashboard(App[None]):
    CSS_PATH = "app.tcss"
    TITLE = "gpuwatch"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", priority=True)]

    def __init__(self, session: Session, *, ascii_only: bool = False) -> None:
        self._ascii_filters = [AsciiFilter()] if ascii_only else []
        super().__init__()
        self._session = session
        self._main = MainScreen()
        self._problems_shown = 0
        self.animation_level = "none"
        self.register_theme(DARK_THEME)
        self.register_theme(LIGHT_THEME)
        asked_theme = self.get_theme(os.environ.get("TEXTUAL_THEME", "")) or DARK_THEME
        self.theme = (DARK_THEME if asked_theme.dark else LIGHT_THEME).name

    def get_default_screen(self) -> MainScreen:
        return self._main

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii_filters]

    def on_mount(self) -> None:
        loop, pending = asyncio.get_running_loop(), threading.Event()

        def show() -> None:
            pending.clear()
            self.call_later(self._show_newest)

        def on_change() -> None:
            if not pending.is_set():  # while the terminal blocks, changes must not pile up
                pending.set()
                with contextlib.suppress(RuntimeError):  # the dashboard has closed
                    loop.call_soon_threadsafe(show)

        self._session.on_change = on_change
        self._show_newest()

    def on_ready(self) -> None:
        self._show_newest()
        threading.Thread(target=_finish_loading, daemon=True).start()

    def _show_newest(self) -> None:
        if self._session.stopping:
            self.exit()
            return
        snapshot = self._session.snapshot()
        self._main.top_bar.recording = self._session.recording
        self._main.show(snapshot)
        for problem in snapshot.problems_since(self._problems_shown):
            if problem.level == "warning":
                self._toast([problem.text], "warning")
        self._problems_shown = snapshot.problems_total

    def _toast(self, lines: list[str], severity: SeverityLevel) -> None:
        text = "\n".join(map(clean, lines))
        self.notify(text, severity=severity, timeout=_TOAST_S, markup=False)

    def action_command(self, key: str) -> None:
        self._session.command(COMMANDS[key])

    async def action_ask_count(self) -> None:
        from gpuwatch.ui.dialogs import CountDialog

        def set_count(count: int | None) -> None:
            if count is not None:
                self._session.command(lambda controls: controls.set_count(count))

        await self.push_screen(CountDialog(), set_count)

    async def action_ask_workload(self) -> None:
        from gpuwatch.ui.dialogs import WorkloadDialog

        await self.push_screen(WorkloadDialog(self._session))

    def action_help(self) -> None:
        self.push_screen(HelpScreen(self._session.snapshot()))

    def action_toggle_theme(self) -> None:
        self.theme = (LIGHT_THEME if self.current_theme.dark else DARK_THEME).name

    def action_export(self) -> None:
        self.run_worker(self._export())

    async def _export(self) -> None:
        try:
            paths = await asyncio.to_thread(self._session.export)
        except UsageError as error:
            self._toast([str(error)], "error")
        else:
            self._toast([f"Exported to {paths[0].parent}", *(p.name for p in paths)], "information")

    async def action_quit(self) -> None:
        self._session.stop()
        self.exit()


def _finish_loading() -> None:
    load_plotter()
    # A key passes through four threads, and each hand-over can take this long.
    sys.setswitchinterval(_GIL_SWITCH_S)
    gc.freeze()  # a full collection over all that was imported would hold a key up
