"""`w`: asks for a worker count."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widgets import Input

from gpuwatch.engine.options import MAX_WORKERS, parse_count
from gpuwatch.errors import UsageError
from gpuwatch.ui.dialog import Dialog
from gpuwatch.ui.note import Note


class CountDialog(Dialog[int]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.border_subtitle = "How many workers?", "enter sets · esc cancels"
            yield Input(placeholder=f"1 to {MAX_WORKERS}", compact=True)
            yield Note()

    def on_mount(self) -> None:
        # Textual's own focusing comes too late for keys that were typed ahead.
        self.set_focus(self.query_one(Input))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            self.dismiss(parse_count(event.value))
        except UsageError as error:
            self.query_one(Note).say(str(error), error=True)
            event.input.select_all()
