"""Lays a table out in the width that there is, dropping the columns that matter least."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from gpuwatch.figures import UNKNOWN
from gpuwatch.render.lines import Line, Span, join, pad, width_of

GAP = 2


@dataclass(frozen=True)
class Column:
    title: str
    cells: Sequence[Line]
    expendability: int = 0  # the highest goes first, and 0 never does
    right_aligned: bool = True
    least_width: int = 0  # keeps a column still while its figures change
    shrinks_to: int | None = None  # names can be cut short, and figures cannot

    @property
    def width(self) -> int:
        return max(self.least_width, cell_len(self.title), *map(width_of, self.cells), 0)


def known(text: str, ink: str = "text") -> Line:
    """A cell, muted where its figure is not known."""
    return (Span(text, "muted" if text == UNKNOWN else ink),)


def lay_out(columns: Sequence[Column], width: int) -> tuple[Line, list[Line]]:
    """The header and the rows."""
    widths = [column.width for column in columns]
    room, shown = width + GAP, set()
    for at in sorted(range(len(columns)), key=lambda at: columns[at].expendability):
        if not columns[at].expendability or widths[at] + GAP <= room:
            room -= widths[at] + GAP
            shown.add(at)
    kept = [(columns[at], widths[at]) for at in sorted(shown)]
    for at, (column, each) in enumerate(kept):
        excess = sum(taken + GAP for _, taken in kept) - GAP - width
        if excess > 0 and column.shrinks_to is not None:
            kept[at] = (column, max(min(each, column.shrinks_to), each - excess))
    padded = [
        [
            pad(cell, each, right_aligned=column.right_aligned)
            for cell in ((Span(column.title, "muted"),), *column.cells)
        ]
        for column, each in kept
    ]
    header, *rows = (join(Span(" " * GAP), cells) for cells in zip(*padded, strict=True))
    return header, rows
