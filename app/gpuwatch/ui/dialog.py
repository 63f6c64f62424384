"""What all dialogs share."""

from __future__ import annotations

from typing import TypeVar

from textual.await_complete import AwaitComplete
from textual.screen import ModalScreen

_Answer = TypeVar("_Answer")


class Dialog(ModalScreen[_Answer]):
    def dismiss(self, result: _Answer | None = None) -> AwaitComplete:
        """Keys that arrive together can each close it, and Textual raises at the second."""
        return super().dismiss(result) if self.is_active else AwaitComplete()
