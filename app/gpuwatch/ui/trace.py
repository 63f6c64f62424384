"""The dearest operators of a trace that has just been saved."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.lines import Span
from gpuwatch.render.operators import trace_lines
from gpuwatch.ui.dialog import Dialog
from gpuwatch.ui.panel import SCROLL_KEYS, Contents, ScrollingPanel


class TracePanel(ScrollingPanel):
    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        assert snapshot.trace
        shown, footer = self.visible_part(trace_lines(snapshot.trace, width), height)
        return Contents("Dearest operators", shown, (Span("esc closes", "muted"),), footer)


class TraceScreen(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,t,enter", "dismiss"),
        Binding("q", "app.quit"),
        *SCROLL_KEYS,
    ]

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        self._panel = TracePanel()
        self._panel.show(snapshot)

    def compose(self) -> ComposeResult:
        yield self._panel

    def action_scroll_panel(self, rows: int, pages: int) -> None:
        self._panel.scroll_by(rows, pages)
