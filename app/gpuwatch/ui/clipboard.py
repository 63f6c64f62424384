"""Copies the scaling table. No terminal says whether it took the text, so a file has it too."""

from __future__ import annotations

import tempfile
from collections.abc import Callable

from gpuwatch.records.snapshot import Snapshot


class Clipboard:
    def __init__(self, send: Callable[[str], None]) -> None:
        self._send = send
        self._files: dict[str, str] = {}  # by their text

    def copy_table(self, snapshot: Snapshot) -> list[str]:
        """Gives what to tell the user."""
        from gpuwatch.render.markdown import scaling_markdown

        if not any(series.points for series in snapshot.series):
            return ["Nothing to copy: no point has been measured so far."]
        text = scaling_markdown(snapshot.series, snapshot.max_p99_ms)
        self._send(text)
        sent = "Sent the scaling table to the terminal's clipboard, as Markdown."
        try:
            return [sent, "Not every terminal takes it, so it is also in:", self._saved(text)]
        except OSError as error:
            return [sent, f"Not every terminal takes it, and saving it failed: {error.strerror}."]

    def _saved(self, text: str) -> str:
        if text not in self._files:
            with tempfile.NamedTemporaryFile(
                prefix="gpuwatch-", suffix=".md", delete=False
            ) as file:
                file.write(text.encode())
            self._files[text] = file.name
        return self._files[text]
