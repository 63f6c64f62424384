"""The dearest operators of a trace that has just been saved."""

from __future__ import annotations

from typing import ClassVar

from textual.binding import Binding, BindingType

from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.lines import Span
from gpuwatch.render.operators import trace_lines
from gpuwatch.ui.dialog import PanelDialog
from gpuwatch.ui.panel import Contents, ScrollingPanel


class TracePanel(ScrollingPanel):
    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        assert snapshot.trace
        shown, footer = self.visible_part(trace_lines(snapshot.trace, width), height)
        return Contents("Dearest operators", shown, (Span("esc closes", "muted"),), footer)


class TraceScreen(PanelDialog):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("t", "dismiss")]

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(TracePanel(), snapshot)
