"""The frame of a chart with a row for each point."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.cells import cell_len, set_cell_size

from gpuwatch.analysis.answer import throughput
from gpuwatch.analysis.nouns import worker_noun
from gpuwatch.figures import counted
from gpuwatch.records.results import Point
from gpuwatch.report import svg
from gpuwatch.report.sessions import Shown
from gpuwatch.report.svg import colour

_ROW_PT, _MOST_ROWS, _MOST_IN_A_SERIES, _LONGEST_NAME = 25, 24, 8, 48
_FEW_ROWS = 6


class Row(NamedTuple):
    shown: Shown
    point: Point
    y: float


def choose_rows(shown: Sequence[Shown], has_data: Callable[[Shown, Point], object]) -> list[Row]:
    """Of many counts: the best, the ends, and some spread between them."""
    most = min(_MOST_IN_A_SERIES, max(1, _MOST_ROWS // len(shown)))
    rows, y = [], 0.0
    for each in shown:
        points = [p for p in each.series.points if throughput(p) and has_data(each, p)]
        best = [p for p in points if p.workers == each.series.best_workers]
        others = [point for point in points if point not in best]
        places = np.linspace(len(others) - 1, 0, min(len(others), most - len(best))).round()
        kept = [*best, *(others[int(at)] for at in places)]
        for at, point in enumerate(sorted(kept, key=lambda point: point.workers)):
            y += 1 if at else 2.1  # room for the series' name
            rows.append(Row(each, point, y))
    return rows


def left_out(shown: Sequence[Shown], rows: Sequence[Row]) -> str:
    measured = sum(bool(throughput(point)) for each in shown for point in each.series.points)
    return f" It shows {len(rows)} of {counted(measured, 'point')}." * (len(rows) < measured)


def rows_figure(
    rows: Sequence[Row], x_label: str, width_pt: int = svg.HALF_PT
) -> tuple[Figure, Axes]:
    top, bottom = 0.6, rows[-1].y + 0.7
    row_pt = _ROW_PT * (1.4 if len(rows) <= _FEW_ROWS else 1)
    drawing = svg.new_figure(width_pt, (bottom - top) * row_pt + 46)
    axes = svg.add_axes(drawing, left=84, top=2, right=14)
    axes.set_ylim(bottom, top)
    labels = [counted(row.point.workers, worker_noun(row.shown.series)) for row in rows]
    axes.set_yticks([row.y for row in rows], labels)
    axes.set_xlabel(x_label)
    axes.grid(axis="x")
    for row in {row.shown.series.series: row for row in reversed(rows)}.values():
        name = row.shown.name
        if cell_len(name) > _LONGEST_NAME:
            name = f"{set_cell_size(name, _LONGEST_NAME - 1)}…"
        axes.annotate(
            f"{row.shown.key.symbol} {name}",
            (0.005, row.y - 0.8),
            xycoords=("figure fraction", "data"),
            color=colour(row.shown.ink),
            fontweight="bold",
        )
    return drawing, axes
