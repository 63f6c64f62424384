"""Draws a chart: lines from the rasterizer, with axes, markers and labels laid over them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Literal

from rich.cells import cell_len

from gpuwatch.render.axes import XAxis, value_axis
from gpuwatch.render.dots import draw_strokes
from gpuwatch.render.lines import Line, Span
from gpuwatch.render.raster import MAX_CELLS, Cell, Position, Stroke

_CELLS_BETWEEN_DOTS = 1.5
LIMIT_KEY = "⠤ ⠤"
_MARK = "┊"
_DASHES = "⣀⠤⠒⠉"  # from the bottom of a cell to its top
_LABEL_WIDTH = 4  # the least, so that stacked charts line up and a new scale moves nothing


@dataclass(frozen=True)
class Trace:
    points: tuple[tuple[float, float | None], ...]  # None breaks the line
    ink: str
    style: Literal["line", "dotted", "area"] = "line"


@dataclass(frozen=True)
class Marker:
    x: float
    y: float
    symbol: str
    ink: str
    label: str = ""


@dataclass(frozen=True)
class Chart:
    x_axis: XAxis
    top: float  # the highest value that must show; the baseline is always zero
    traces: tuple[Trace, ...] = ()
    markers: tuple[Marker, ...] = ()
    marks: tuple[tuple[float, str], ...] = ()  # upright lines, with labels
    x_labels: bool = True
    limit: float | None = None  # a level, dashed line


def draw_chart(chart: Chart, width: int, height: int) -> list[Line]:
    rows = min(height - chart.x_labels, MAX_CELLS)
    if rows < 2:
        return []
    top, labels = value_axis(chart.top, rows)
    margin = max(_LABEL_WIDTH, *map(len, labels.values()))
    columns = min(width - margin - 1, MAX_CELLS)
    if columns < 4:
        return []
    canvas = _Canvas(chart, top, columns, rows)
    lines = [
        (
            Span(labels.get(rows - 1 - at, "").rjust(margin), "muted"),
            Span("┤" if rows - 1 - at in labels else "│", "frame"),
            *_spans(row),
        )
        for at, row in enumerate(canvas.cells)
    ]
    if chart.x_labels:
        lines.append((Span(" " * (margin + 1) + canvas.tick_labels(), "muted"),))
    return lines


class _Canvas:
    def __init__(self, chart: Chart, top: float, columns: int, rows: int) -> None:
        self._axis = chart.x_axis
        self._top = top
        self._columns = columns
        self._rows = rows
        self.cells = draw_strokes([*map(self._stroke, chart.traces)], columns, rows)
        self._reserved: set[tuple[int, int]] = set()
        spots = [(marker, self._cell(marker.x, marker.y)) for marker in chart.markers]
        for marker, spot in spots:
            if spot:
                self._write(*spot, marker.symbol, marker.ink, force=True)
        for marker, spot in spots:
            if spot and marker.label:
                self._label(*spot, marker.label, marker.ink.removesuffix(" bold"))
        newest_in_column = {
            spot[0]: label
            for x, label in chart.marks
            if 0 <= self._axis.share(x) <= 1 and (spot := self._cell(x, top))
        }
        for column in newest_in_column:
            self._mark(column)
        for column, label in reversed(newest_in_column.items()):
            self._name_mark(column, label)
        if chart.limit is not None and 0 <= chart.limit <= top:
            self._dashes(chart.limit)

    def _position(self, x: float, y: float | None) -> Position:
        height = math.nan if y is None else y / self._top * (self._rows - 1)
        return self._axis.share(x) * (self._columns - 1), height

    def _cell(self, x: float, y: float) -> tuple[int, int] | None:
        across, up = self._position(x, y)
        if not (math.isfinite(across) and math.isfinite(up)):
            return None
        column = min(max(round(across), 0), self._columns - 1)
        return column, self._rows - 1 - min(max(round(up), 0), self._rows - 1)

    def _stroke(self, trace: Trace) -> Stroke:
        positions = [self._position(x, y) for x, y in trace.points]
        if trace.style == "line":
            return Stroke(positions, trace.ink)
        if trace.style == "area":
            return Stroke([*self._along(positions, 0.5, 0)], trace.ink, joined=False, filled=True)
        # A guide line runs off the top, and does not slide along it.
        dots = self._along(positions, _CELLS_BETWEEN_DOTS, 2)
        return Stroke([dot for dot in dots if dot[1] <= self._rows - 1], trace.ink, joined=False)

    def _along(self, path: list[Position], gap: float, row_height: float) -> Iterator[Position]:
        """Evenly spaced places on a path, in which a row counts as `row_height` columns."""
        ahead = 0.0
        for (x0, y0), (x1, y1) in itertools.pairwise(path):
            length = math.hypot(x1 - x0, (y1 - y0) * row_height)
            if not 0 < length < 100 * MAX_CELLS:
                continue
            while ahead <= length:
                yield x0 + (x1 - x0) * ahead / length, y0 + (y1 - y0) * ahead / length
                ahead += gap
            ahead -= length

    def _write(self, column: int, row: int, text: str, ink: str, *, force: bool = False) -> bool:
        places = {(column + at, row) for at in range(len(text))}
        inside = 0 <= row < self._rows and 0 <= column <= self._columns - len(text)
        if not inside or (places & self._reserved and not force):
            return False
        self._reserved |= places
        narrow = (each if cell_len(each) == 1 else "?" for each in text)
        self.cells[row][column : column + len(text)] = [(each, ink) for each in narrow]
        return True

    def _label(self, column: int, row: int, text: str, ink: str) -> None:
        """Beside the marker, in the first place that hides no line."""
        middle = min(max(column - len(text) // 2, 0), self._columns - len(text))
        right, left = column + 2, column - len(text) - 1
        places = [(middle, row - 1), (right, row), (middle, row + 1), (left, row), (right, row + 1)]
        for across, down in places:
            if self._is_blank(across, down, len(text)) and self._write(across, down, text, ink):
                return
        any(self._write(across, down, text, ink) for across, down in places)

    def _is_blank(self, column: int, row: int, length: int) -> bool:
        cells = self.cells[row][column : column + length] if 0 <= row < self._rows else []
        return all(character == " " for character, _ in cells)

    def _mark(self, column: int) -> None:
        self._reserved.add((column, 0))
        for row in self.cells:
            if row[column][0] == " ":
                row[column] = (_MARK, "frame")

    def _name_mark(self, column: int, label: str) -> None:
        """To its right, or else to its left, and never across another mark."""
        for start in (column + 1, column - len(label)) if label else ():
            beyond = start + len(label) if start > column else start - 1
            touches_text = (beyond, 0) in self._reserved and self.cells[0][beyond][0] != _MARK
            if not touches_text and self._write(start, 0, label, "muted"):
                return

    def _dashes(self, y: float) -> None:
        """Behind all else. Its shape tells it from a series where there is no colour."""
        up, within = divmod(self._position(self._axis.low, y)[1] + 0.5, 1)
        row, dash = self.cells[-1 - int(up)], _DASHES[int(within * len(_DASHES))]
        for column in range(0, self._columns, 2):
            if row[column][0] == " ":
                row[column] = (dash, "text")

    def tick_labels(self) -> str:
        text = " " * self._columns
        for x, label in self._axis.ticks:
            centre = round(self._position(x, 0)[0])
            start = min(max(centre - (len(label) - 1) // 2, 0), self._columns - len(label))
            if start >= 0 and text[max(0, start - 1) : start + len(label) + 1].isspace():
                text = text[:start] + label + text[start + len(label) :]
        return text


def _spans(row: list[Cell]) -> Iterator[Span]:
    for ink, cells in itertools.groupby(row, key=itemgetter(1)):
        yield Span("".join(map(itemgetter(0), cells)), ink)
