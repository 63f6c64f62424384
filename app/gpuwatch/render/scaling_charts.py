"""The charts with the worker count along the bottom."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from gpuwatch.analysis.answer import has_fixed_rate, throughput
from gpuwatch.analysis.usl import usl_throughput
from gpuwatch.records.results import Point, Series
from gpuwatch.render.axes import XAxis, workers_axis
from gpuwatch.render.chart import Chart, Marker, Trace
from gpuwatch.render.lines import Line, Span, clean, join
from gpuwatch.render.names import series_names, symbol, tag
from gpuwatch.render.palette import series_ink

Reading = Callable[[Point], float | None]
IDEAL_KEY = (Span("⠂⠂ ideal", "muted"),)
_CURVE_POINTS = 48
_ROOM_FOR_IDEAL = 1.5
_HEADROOM = 1.08


@dataclass(frozen=True)
class Now:
    """The series and count that are running."""

    series: int
    workers: int


def by_workers(
    all_series: Sequence[Series],
    reading: Reading,
    now: Now | None = None,
    *,
    dotted: Reading | None = None,
) -> Chart:
    """One reading of each point, and perhaps a second as a dotted line."""
    traces, markers, values, failures = [], [], [0.0], set()
    for series in _current_last(all_series, now):
        ink = series_ink(series.series)
        measured = [point for point in series.points if point.status != "failed"]
        for read in filter(None, (dotted, reading)):
            path = [(point.workers, y) for point in measured if (y := read(point)) is not None]
            traces.append(Trace(tuple(path), ink, "line" if read is reading else "dotted"))
            values += (y for _, y in path)
        for point in series.points:
            if (value := reading(point)) is None:
                if point.status == "failed":  # an upright line, since no height would be true
                    failures.add(point.workers)
            elif point.status == "failed":
                markers.append(Marker(point.workers, value, "×", "bad bold"))
                values.append(value)
            else:
                shape = symbol(series, hollow=point.status != "ok")
                markers.append(Marker(point.workers, value, shape, ink))
    counts = [point.workers for series in all_series for point in series.points]
    x_axis = workers_axis([*counts, *([now.workers] if now and now.workers else [])])
    marks = tuple((count, "failed") for count in sorted(failures, reverse=True))
    return Chart(x_axis, max(values) * _HEADROOM, tuple(traces), tuple(markers), marks)


def units_differ(all_series: Sequence[Series]) -> bool:
    return len({series.unit for series in all_series if any(map(throughput, series.points))}) > 1


def throughput_unit(all_series: Sequence[Series]) -> str:
    """Series in different units can share a plot only as steps."""
    if units_differ(all_series):
        return "steps/s"
    measured = [series for series in all_series if any(map(throughput, series.points))]
    unit = (measured or all_series)[-1].unit if all_series else None
    return f"{clean(unit)}/s" if unit else "throughput"


def throughput_chart(
    all_series: Sequence[Series], now: Now | None = None, *, with_fits: bool = True
) -> Chart:
    """With each point's interval, and the ideal line of the latest series."""
    if units_differ(all_series):
        all_series = [_in_steps(series) for series in all_series]
    chart = by_workers(all_series, lambda point: point.items_per_s, now)
    measured = [
        each for each in _current_last(all_series, now) if any(map(throughput, each.points))
    ]
    if not measured:
        return chart
    base = next(point for point in measured[-1].points if throughput(point))
    per_worker = throughput(base) / base.workers
    top = max(chart.top, min(per_worker * chart.x_axis.high, chart.top * _ROOM_FOR_IDEAL))
    guides = [_curve(chart.x_axis, lambda count: per_worker * count, "muted")]
    labels: list[Marker] = []
    for series in measured:
        guides += _fit_and_intervals(
            series if with_fits else replace(series, usl=None), chart.x_axis
        )
        labels += _labels(series, now)
    if has_fixed_rate(measured[-1]):  # more workers bring no more arrivals
        top, guides = chart.top, guides[1:]
    return replace(
        chart, top=top, traces=(*guides, *chart.traces), markers=(*chart.markers, *labels)
    )


def legend(all_series: Sequence[Series]) -> Line:
    names = series_names(all_series)
    return join(Span("  "), (tag(each, names[each.series]) for each in all_series if each.points))


def _fit_and_intervals(series: Series, axis: XAxis) -> Iterator[Trace]:
    ink = series_ink(series.series)
    points = [point for point in series.points if throughput(point)]
    if usl := series.usl:  # between the measured counts, and never beyond them
        measured_range = replace(axis, low=points[0].workers, high=points[-1].workers)
        yield _curve(measured_range, lambda count: usl_throughput(usl, count), ink)
    for point in points:
        if point.items_per_s_low is not None:
            ends = ((point.workers, point.items_per_s_low), (point.workers, point.items_per_s_high))
            yield Trace(ends, ink, "dotted")  # lighter than the line, as two visits make it wide


def _labels(series: Series, now: Now | None) -> Iterator[Marker]:
    for point in filter(throughput, series.points):
        is_best = point.workers == series.best_workers and len(series.points) > 1
        is_now = now == Now(series.series, point.workers)
        if label := "now" if is_now else "best" if is_best else "":
            shape = symbol(series, hollow=point.status != "ok")
            ink = f"{series_ink(series.series)} bold"
            yield Marker(point.workers, throughput(point), shape, ink, label)


def _curve(axis: XAxis, height: Callable[[float], float], ink: str) -> Trace:
    counts = (axis.value(step / _CURVE_POINTS) for step in range(_CURVE_POINTS + 1))
    return Trace(tuple((count, height(count)) for count in counts), ink, "dotted")


def _current_last(all_series: Sequence[Series], now: Now | None) -> list[Series]:
    return sorted(all_series, key=lambda series: now is not None and series.series == now.series)


def _in_steps(series: Series) -> Series:
    measured = [point for point in series.points if point.items_per_s and point.steps_per_s]
    if not measured:
        return series

    def scaled(items: float | None, point: Point) -> float | None:
        if items is None or not (point.items_per_s and point.steps_per_s):
            return None
        return items * point.steps_per_s / point.items_per_s

    points = tuple(
        replace(
            point,
            items_per_s=point.steps_per_s,
            items_per_s_low=scaled(point.items_per_s_low, point),
            items_per_s_high=scaled(point.items_per_s_high, point),
        )
        for point in series.points
    )
    usl = series.usl and replace(series.usl, rate=scaled(series.usl.rate, measured[0]) or 0.0)
    return replace(series, points=points, usl=usl)
