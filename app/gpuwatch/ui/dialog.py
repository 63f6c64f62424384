"""What all dialogs share."""

from __future__ import annotations

from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.await_complete import AwaitComplete
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen

from gpuwatch.records.snapshot import Snapshot
from gpuwatch.ui.panel import SCROLL_KEYS, ScrollingPanel

_Answer = TypeVar("_Answer")


class Dialog(ModalScreen[_Answer]):
    def dismiss(self, result: _Answer | None = None) -> AwaitComplete:
        """Keys that arrive together can each close it, and Textual raises at the second."""
        return super().dismiss(result) if self.is_active else AwaitComplete()


class PanelDialog(Dialog[None]):
    """One panel to read, as of one moment."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,enter", "dismiss"),
        Binding("q", "app.quit"),
        *SCROLL_KEYS,
    ]

    def __init__(self, panel: ScrollingPanel, snapshot: Snapshot) -> None:
        super().__init__()
        self._panel = panel
        panel.show(snapshot)

    def compose(self) -> ComposeResult:
        yield self._panel

    def action_scroll_panel(self, rows: int, pages: int) -> None:
        self._panel.scroll_by(rows, pages)
