"""Frames around lines, and lines side by side."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from gpuwatch.render.lines import Line, Span, crop, pad, width_of

FRAME_ROWS = 2
FRAME_COLUMNS = 4
_LEFT_SIDE, _RIGHT_SIDE = Span("│ ", "frame"), Span(" │", "frame")
_LEAST_WORTH_SHOWING = 4


def box(
    title: Line,
    body: Sequence[Line],
    width: int,
    *,
    headline: Line = (),
    footer: Line = (),
    whole_title: bool = False,
) -> list[Line]:
    inner = width - FRAME_COLUMNS
    return [
        edge("╭╮", title, headline, width, whole_left=whole_title),
        *((_LEFT_SIDE, *pad(row, inner), _RIGHT_SIDE) for row in body),
        edge("╰╯", (), footer, width),
    ]


def edge(corners: str, left: Line, right: Line, width: int, *, whole_left: bool = False) -> Line:
    """The right part may tell of trouble, so the left gives way, unless it is to stay whole."""
    room = width - FRAME_COLUMNS
    room_for_right = room - 2 - min(width_of(_spaced(left)), room if whole_left else room // 4)
    right = _spaced(crop(right, room_for_right)) if room_for_right >= _LEAST_WORTH_SHOWING else ()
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
