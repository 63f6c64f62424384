"""A reading with its last minute, drawn as a meter, as a strip or in a chart."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from gpuwatch.figures import UNKNOWN
from gpuwatch.records.snapshot import HISTORY_S
from gpuwatch.render.axes import seconds_axis
from gpuwatch.render.boxes import beside, filled, shares
from gpuwatch.render.chart import Chart, Trace, draw_chart
from gpuwatch.render.lines import Line, Span, join, plain
from gpuwatch.render.meters import meter, sparkline

Past = tuple[tuple[float, float | None], ...]  # seconds before now, as negatives, and the value

LEAST_CHART_ROWS = 5
_GOOD_CHART_ROWS = 7
_LEAST_CHART_WIDTH = 36
_LEAST_GRAPH_WIDTH = 4
_LONGEST_GAP_S = 3.0
_GAP = 2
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


def by_cell(past: Past, width: int) -> list[float | None]:
    """The highest value in each of `width` equal parts of the last minute."""
    cells: list[float | None] = [None] * max(0, width)
    for when, value in past:
        if value is not None and (ago := round(-when)) < HISTORY_S:
            first = ago * width // HISTORY_S
            for cell in range(first, min(width, max(first + 1, (ago + 1) * width // HISTORY_S))):
                cells[cell] = max(value, cells[cell] or 0.0)
    return cells[::-1]


def charts(groups: Sequence[Sequence[Gauge]], width: int, height: int) -> list[Line]:
    """As many of the groups as there is room for, in their order, each in one chart."""
    known = ([each for each in group if each.top and _has_past(each)] for group in groups)
    drawn = [group for group in known if group]
    if not drawn or height < LEAST_CHART_ROWS:
        return filled([], height)
    rows = min(max(1, height // _GOOD_CHART_ROWS), len(drawn))
    most_across = max(1, (width + _GAP) // (_LEAST_CHART_WIDTH + _GAP))
    if most_across > 1 and len(drawn) > 2:
        rows = min(rows, 2)
    # The first chart matters most, so the first row is the one with the fewest.
    counts = shares(min(len(drawn), rows * most_across), rows)[::-1]
    lines: list[Line] = []
    for count, each_height in zip(counts, shares(height, rows), strict=True):
        widths = shares(width, count, _GAP)
        blocks = [_chart(drawn.pop(0), each_width, each_height) for each_width in widths]
        lines += beside(blocks, widths, _GAP)
    return lines


def _has_past(gauge: Gauge) -> bool:
    return any(value is not None for _, value in gauge.past)


def _chart(gauges: Sequence[Gauge], width: int, height: int) -> list[Line]:
    alone = len(gauges) == 1
    traces = [Trace(_broken(each.past), each.ink, "area" if alone else "line") for each in gauges]
    top = max(each.top for each in gauges)
    labelled = height > _GOOD_CHART_ROWS
    chart = Chart(seconds_axis(HISTORY_S), top, tuple(traces[::-1]), x_labels=labelled)
    names = join(Span("  "), [(Span(each.label, f"{each.ink} bold"),) for each in gauges])
    caption = (Span(gauges[0].unit.rjust(4) + " ", "muted"), *names)
    return filled([caption, *draw_chart(chart, width, height - 1)], height)


def _broken(past: Past) -> Past:
    """No line crosses a time in which nothing was read."""
    points = list(past[:1])
    for (before, _), (when, value) in itertools.pairwise(past):
        points += [(when, None)] * (when - before > _LONGEST_GAP_S) + [(when, value)]
    return tuple(point for point in points if -HISTORY_S <= point[0])
