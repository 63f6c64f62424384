"""The list of past sessions, to pick one from."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from gpuwatch.figures import counted
from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.bars import key_line
from gpuwatch.render.lines import Line, Span, clean, pad, plain
from gpuwatch.replay import NOTHING_ASKED
from gpuwatch.store.listing import Listed
from gpuwatch.ui.look import ThemedApp
from gpuwatch.ui.panel import SCROLL_KEYS, Contents, Lines, ScrollingPanel

Table = Callable[[int], tuple[Line, list[Line]]]  # the header and the rows, at a width
_KEYS = (("arrows", "choose", 1), ("enter", "open", 0), ("q", "quit", 0))
_ROWS_ABOVE_THE_FIRST = 2
_LOOK_FOR_SIGNALS_S = 0.1


class SessionsPanel(ScrollingPanel):
    def __init__(self, sessions: Sequence[Listed], table: Table) -> None:
        super().__init__()
        self._sessions = sessions
        self._table = cache(table)
        self._at = 0

    @property
    def chosen(self) -> Listed:
        return self._sessions[self._at]

    def scroll_rows(self, rows: int) -> None:
        self._at = min(max(self._at + rows, 0), len(self._sessions) - 1)
        self.redraw()

    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        header, rows = self._table(width - 2)
        self.first_row = max(min(self.first_row, self._at), self._at - max(0, height - 2))
        shown, footer = self.visible_part(rows, height - 1)
        body: list[Line] = [(Span("  "), *row) for row in (header, *shown)]
        if 0 < (at := self._at - self.first_row + 1) < len(body):
            body[at] = (Span(f"> {plain(pad(rows[self._at], width - 2))}", "accent bold reverse"),)
        name = (Span(clean(self.chosen.path.stem), "muted"),)
        return Contents(counted(len(rows), "session"), body, name, footer)

    async def on_click(self, event: events.Click) -> None:
        at = self.first_row + event.y - _ROWS_ABOVE_THE_FIRST
        if _ROWS_ABOVE_THE_FIRST <= event.y < self.size.height - 1 and at < len(self._sessions):
            self.scroll_rows(at - self._at)
            await self.app.run_action("open")


class _Keys(Lines):
    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        return [key_line(_KEYS, width)]


class SessionList(ThemedApp[Path]):
    CSS_PATH = "app.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(each.key, each.action, priority=True) for each in SCROLL_KEYS),
        Binding("enter", "open", priority=True),
        Binding("d", "toggle_theme"),
        Binding("q,escape", "quit"),
    ]

    def __init__(self, sessions: Sequence[Listed], table: Table, *, ascii_only: bool) -> None:
        super().__init__(ascii_only=ascii_only)
        self.stopped = threading.Event()
        self._panel = SessionsPanel(sessions, table)

    def compose(self) -> ComposeResult:
        for part in (self._panel, _Keys(classes="bar")):
            part.show(Snapshot(asked=NOTHING_ASKED))  # nothing is drawn without one
            yield part

    def on_mount(self) -> None:
        self.set_interval(_LOOK_FOR_SIGNALS_S, self._exit_if_stopped)

    def _exit_if_stopped(self) -> None:
        if self.stopped.is_set():
            self.exit()

    def stop(self) -> None:
        self.stopped.set()

    def action_scroll_panel(self, rows: int, pages: int) -> None:
        self._panel.scroll_by(rows, pages)

    def action_open(self) -> None:
        if problem := self._panel.chosen.problem:
            self.notify(clean(problem), severity="error", markup=False)
        else:
            self.exit(self._panel.chosen.path)
