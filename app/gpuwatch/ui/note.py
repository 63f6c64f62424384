"""The line in a dialog that explains, or says what is wrong."""

from __future__ import annotations

from textual.content import Content
from textual.widgets import Static

from gpuwatch.render.lines import clean


class Note(Static):
    DEFAULT_CSS = """
    Note { min-height: 1; color: $foreground 60%; }
    Note.error { color: $error; text-style: bold; }
    """

    def say(self, text: str, *, error: bool = False) -> None:
        self.set_class(error, "error")
        self.update(Content(clean(text)))
