"""The workers' output and errors."""

from __future__ import annotations

from gpuwatch.figures import clock
from gpuwatch.records.events import Logged
from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.lines import Line, Span, clean, wrap
from gpuwatch.ui.panel import Contents, ScrollingPanel, centred, more_note

_INKS = {"output": "text", "info": "muted", "warning": "warn", "error": "bad"}
_SOURCE_WIDTH = 10


class LogPanel(ScrollingPanel):
    """Follows the end, until it is scrolled back. It then stays on those lines."""

    _last_shown: int | None = None  # counted from the session's first line
    _total = 0

    def scroll_rows(self, rows: int) -> None:
        last = (self._total if self._last_shown is None else self._last_shown) + rows
        self._last_shown = last if last < self._total else None
        self.redraw()

    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        self._total, log = snapshot.log_total, snapshot.log
        if not log:
            return Contents("Log", centred("What the workers print shows here.", width, height))
        forgotten = self._total - len(log)
        if self._last_shown is not None:
            self._last_shown = max(self._last_shown, forgotten + _filling(log, width, height))
        end = len(log) if self._last_shown is None else self._last_shown - forgotten
        rows = [row for entry in log[max(0, end - height) : end] for row in _rows(entry, width)]
        footer = more_note(0, len(log) - end)
        headline = (Span(f"the latest {len(log):,} lines", "muted"),) if forgotten else ()
        return Contents("Log", rows[-height:], headline, footer)


def _filling(log: tuple[Logged, ...], width: int, height: int) -> int:
    """How many of the oldest entries fit the panel."""
    for count, entry in enumerate(log):
        height -= len(_rows(entry, width))
        if height < 0:
            return max(1, count)
    return len(log)


def _rows(entry: Logged, width: int) -> list[Line]:
    lead = f"{clock(entry.elapsed_s)} {entry.source:<{_SOURCE_WIDTH}} "
    first, *rest = wrap(
        (Span(clean(entry.text), _INKS.get(entry.level, "text")),), width - len(lead)
    )
    return [(Span(lead, "muted"), *first), *((Span(" " * len(lead)), *row) for row in rest)]
