"""A reading with its last minute, drawn as a meter, as a strip or in a chart."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from gpuwatch.figures import UNKNOWN
from gpuwatch.records.snapshot import HISTORY_S
from gpuwatch.render.axes import seconds_axis
from gpuwatch.render.boxes import beside, filled, shares
from gpuwatch.render.chart import Chart, Marker, Trace, draw_chart
from gpuwatch.render.lines import Line, Span, join, plain
from gpuwatch.render.meters import meter, sparkline

Past = tuple[tuple[float, float | None], ...]  # seconds before now, as negatives, and the value

LEAST_CHART_ROWS = 5
_GOOD_CHART_ROWS = 7
_LEAST_CHART_WIDTH = 36
_LEAST_GRAPH_WIDTH = 3
_LONGEST_GAP_S = 3.0
_GAP = 2
_AXIS_WIDTH = 5
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_SHAPES = "●◆▲"  # they tell the lines of one chart apart where there is no colour
_NO_READING = Span("·", "frame")


@dataclass(frozen=True)
class Gauge:
    label: str
    text: str
    value: float | None
    full: float | None  # the value that fills it
    ink: str
    past: Past = ()
    unit: str = "%"

    @property
    def top(self) -> float:
        return max([self.full or 0.0, *(value or 0.0 for _, value in self.past)])


def out_of(value: float | None, most: float | None, unit: str, decimals: int = 0) -> str:
    """118/700 W, 62.1/80 GiB."""
    if value is None:
        return UNKNOWN
    if most is None:
        return f"{value:.{decimals}f} {unit}"
    return f"{value:.{decimals}f}/{most:.{decimals if most < 9.95 else 0}f} {unit}"


def in_gib(value_mib: float | None) -> float | None:
    return None if value_mib is None else value_mib / 1024


def gauge_rows(
    gauges: Sequence[Gauge], width: int, text_width: int, *, as_strips: bool
) -> list[Line]:
    label_width = max(len(gauge.label) for gauge in gauges)
    text_width = max(text_width, *(len(gauge.text) for gauge in gauges))
    room = width - label_width - text_width - 2
    rows = []
    for gauge in gauges:
        label = Span(gauge.label.ljust(label_width + 1), "muted")
        text = Span(gauge.text.rjust(text_width), "muted" if gauge.value is None else "text")
        graph = strip(gauge, room) if as_strips else level(gauge, room)
        rows.append((label, text, Span(" "), *(graph if room >= _LEAST_GRAPH_WIDTH else ())))
    return rows


def level(gauge: Gauge, width: int) -> Line:
    share = None if gauge.value is None or not gauge.full else gauge.value / gauge.full
    return meter(share, max(0, width), gauge.ink)


def strip(gauge: Gauge, width: int) -> Line:
    """The last minute, with dots where there was no reading."""
    bars = plain(sparkline(by_cell(gauge.past, width), width, gauge.top, gauge.ink))
    return tuple(_NO_READING if bar == " " else Span(bar, gauge.ink) for bar in bars)


def tall_strip(gauge: Gauge, width: int, height: int) -> list[Line]:
    steps = len(_EIGHTHS) - 1

    def cell(value: float | None, row: int) -> Span:
        if value is None:
            return Span(" ") if row else _NO_READING
        eighths = max(1, round(steps * height * value / (gauge.top or 1))) - steps * row
        return Span(_EIGHTHS[min(max(eighths, 0), steps)], gauge.ink)

    values = by_cell(gauge.past, width)
    return [tuple(cell(value, row) for value in values) for row in reversed(range(height))]


def by_cell(past: Past, width: int) -> list[float | None]:
    """The highest value in each of `width` equal parts of the last minute."""
    cells: list[float | None] = [None] * max(0, width)
    before = -math.inf
    for when, value in past:
        # A reading stands for the time since the one before, so that a late one leaves no hole.
        since, before = before if when - before <= _LONGEST_GAP_S else when - 1, when
        if value is not None:
            first, last = (round(-moment) * width // HISTORY_S for moment in (when, since))
            for cell in range(first, min(width, max(first + 1, last))):
                cells[cell] = max(value, cells[cell] or 0.0)
    return cells[::-1]


def charts(groups: Sequence[Sequence[Gauge]], width: int, height: int) -> list[Line]:
    """As many of the groups as there is room for, in their order, each in one chart."""
    known = ([each for each in group if each.top and _has_past(each)] for group in groups)
    drawn = [group for group in known if group]
    if not drawn or height < LEAST_CHART_ROWS:
        return filled([], height)
    counts = charts_by_row(len(drawn), width, height)
    lines: list[Line] = []
    for count, each_height in zip(counts, shares(height, len(counts)), strict=True):
        widths = shares(width, count, _GAP)
        blocks = [_chart(drawn.pop(0), each_width, each_height) for each_width in widths]
        lines += beside(blocks, widths, _GAP)
    return lines


def charts_by_row(wanted: int, width: int, height: int) -> list[int]:
    """The first chart matters most, so the first row is the one with the fewest."""
    rows = min(max(1, height // _GOOD_CHART_ROWS), wanted)
    most_across = max(1, (width + _GAP) // (_LEAST_CHART_WIDTH + _GAP))
    if most_across > 1 and wanted > 2:
        rows = min(rows, 2)
    return shares(min(wanted, rows * most_across), rows)[::-1]


def _has_past(gauge: Gauge) -> bool:
    return any(value is not None for _, value in gauge.past)


def _chart(gauges: Sequence[Gauge], width: int, height: int) -> list[Line]:
    alone = len(gauges) == 1
    traces = [Trace(_broken(each.past), each.ink, "area" if alone else "line") for each in gauges]
    top = max(each.top for each in gauges)
    labelled = height > _GOOD_CHART_ROWS
    shaped = [] if alone else list(zip(gauges, _SHAPES, strict=False))
    ends = [Marker(0, g.value, shape, g.ink) for g, shape in shaped if g.value is not None]
    chart = Chart(
        seconds_axis(HISTORY_S), top, tuple(traces[::-1]), tuple(ends[::-1]), x_labels=labelled
    )
    keys = [(g, f"{shape} {g.label}") for g, shape in shaped] or [(gauges[0], gauges[0].label)]
    names = join(Span("  "), [(Span(key, f"{each.ink} bold"),) for each, key in keys])
    caption = (Span(" " * _AXIS_WIDTH), *names, Span(f"  {gauges[0].unit}", "muted"))
    return filled([caption, *draw_chart(chart, width, height - 1)], height)


def _broken(past: Past) -> Past:
    """No line crosses a time in which nothing was read."""
    points = list(past[:1])
    for (before, _), (when, value) in itertools.pairwise(past):
        points += [(when, None)] * (when - before > _LONGEST_GAP_S) + [(when, value)]
    return tuple(point for point in points if point[0] >= -HISTORY_S)
