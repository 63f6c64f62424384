"""Frames around lines, and lines side by side."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from gpuwatch.render.lines import Line, Span, crop, pad, width_of

FRAME_ROWS = 2
FRAME_COLUMNS = 4


def box(
    title: Line, body: Sequence[Line], width: int, *, headline: Line = (), footer: Line = ()
) -> list[Line]:
    inner = width - FRAME_COLUMNS
    return [
        edge("╭╮", title, headline, width),
        *((Span("│ ", "frame"), *pad(row, inner), Span(" │", "frame")) for row in body),
        edge("╰╯", (), footer, width),
    ]


def edge(corners: str, left: Line, right: Line, width: int) -> Line:
    """The right part tells of trouble, so a long title gives way to it."""
    room = width - FRAME_COLUMNS
    right = _spaced(crop(right, room - 2 - min(width_of(left) + 2, room // 4)))
    left = _spaced(crop(left, room - 2 - width_of(right)))
    rule = Span("─" * (room - width_of(left) - width_of(right)), "frame")
    return (Span(f"{corners[0]}─", "frame"), *left, rule, *right, Span(f"─{corners[1]}", "frame"))


def beside(blocks: Sequence[Sequence[Line]], widths: Sequence[int], gap: int = 0) -> list[Line]:
    space = Span(" " * gap)
    return [
        tuple(
            span
            for line, width in zip(row, widths, strict=False)
            for span in (space, *pad(line, width))
        )[1:]
        for row in itertools.zip_longest(*blocks, fillvalue=())
    ]


def shares(total: int, parts: int, gap: int = 0) -> list[int]:
    """Sizes that differ by one at most, and with their gaps add up to the total."""
    size, spare = divmod(total - gap * (parts - 1), parts)
    return [size + (at < spare) for at in range(parts)]


def filled(lines: Sequence[Line], height: int) -> list[Line]:
    return [*lines, *[()] * (height - len(lines))]


def _spaced(line: Line) -> Line:
    return (Span(" "), *line, Span(" ")) if width_of(line) else ()
