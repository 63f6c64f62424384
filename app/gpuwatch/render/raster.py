"""The one door to plotext, which turns lines into braille dots.

plotext aborts the whole process on a NaN, or on a value far outside its limits. So it is given
nothing but finite coordinates on the canvas, and never a user's text.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

Cell = tuple[str, str]  # a character and its ink
Position = tuple[float, float]  # in cells, from the middle of the bottom left one
MAX_CELLS = 1000

_FIRST_CODE = 16  # inks travel through plotext as colour codes
_COLOURED = re.compile(r"\x1b\[(?:38;5;(\d+)|0)m([^\x1b]*)")


@dataclass(frozen=True)
class Stroke:
    positions: Sequence[Position]
    ink: str
    joined: bool = True
    filled: bool = False


def load_plotter() -> Any:
    """The import takes a third of a second, so the dashboard has it done after its first frame."""
    import plotext

    return plotext


def rasterize(strokes: Sequence[Stroke], columns: int, rows: int) -> list[list[Cell]]:
    """The cells, top row first. Later strokes lie over earlier ones."""
    columns, rows = min(columns, MAX_CELLS), min(rows, MAX_CELLS)
    cells = [[(" ", "text")] * columns for _ in range(rows)]
    runs = [(each, run) for each in strokes for run in _safe_runs(each, columns - 1, rows - 1)]
    if not runs or columns < 2 or rows < 2:
        return cells
    inks = list(dict.fromkeys(stroke.ink for stroke, _ in runs))
    for row, text in zip(cells, _plot(runs, inks, columns, rows), strict=False):
        column = 0
        for code, characters in _COLOURED.findall(f"\x1b[0m{text}"):
            if code:
                ink = inks[int(code) - _FIRST_CODE]
                row[column : column + len(characters)] = [(each, ink) for each in characters]
            column += len(characters)
    return cells


def _plot(
    runs: list[tuple[Stroke, list[Position]]], inks: list[str], columns: int, rows: int
) -> list[str]:
    plotext = load_plotter()
    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.theme("colorless")
    figure.plot_size(columns, rows)
    figure.axes(False)
    for axis, cells in (("x", columns), ("y", rows)):
        figure.ruler(axis).frequency(0)
        figure.ruler(axis).lim(0, cells - 1)
    for stroke, run in runs:
        colour = plotext.pixel(foreground=_FIRST_CODE + inks.index(stroke.ink))
        xs, ys = map(list, zip(*run, strict=True))
        signal = figure.signal(xs, ys, marker=plotext.marker("braille", pixel=colour))
        figure.draw(signal.lines(stroke.joined).fillx(stroke.filled))
    return str(figure.build().string()).splitlines()


def _safe_runs(stroke: Stroke, right: int, top: int) -> Iterator[list[Position]]:
    """A value that is not a number breaks the line; one off the canvas is moved to its edge."""
    run: list[Position] = []
    for x, y in (*stroke.positions, (math.nan, math.nan)):
        if math.isfinite(x) and math.isfinite(y):
            run.append((min(max(x, 0.0), right), min(max(y, 0.0), top)))
        elif run:
            yield run
            run = []
