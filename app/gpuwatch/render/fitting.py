"""Fits text into a few rows, without cutting a word or parting a name from its figure."""

from __future__ import annotations

from collections.abc import Iterable

from gpuwatch.render.lines import Line, Span, width_of, wrap


def shortened(line: Line, width: int, most_rows: int) -> list[Line]:
    """Wrapped, with an ellipsis after the last whole word if any is left out."""
    rows = wrap(line, width)
    if len(rows) <= most_rows or most_rows < 1:
        return rows[:most_rows]
    *kept, last = wrap(rows[most_rows - 1], width - 1)[0] or (Span(""),)
    ending = Span(last.text.rstrip(), last.ink)
    return [*rows[: most_rows - 1], (*kept, ending, Span("…", last.ink))]


def flowed(parts: Iterable[Line], width: int) -> list[Line]:
    """Side by side, each part whole on one row."""
    gap = Span("  ")
    rows: list[Line] = []
    for part in parts:
        if rows and width_of(longer := (*rows[-1], gap, *part)) <= width:
            rows[-1] = longer
        else:
            rows.append(part)
    return rows
