"""The panels that hold a chart."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from gpuwatch.figures import duration, figure, percent
from gpuwatch.records.snapshot import HISTORY_S, Moment, Snapshot
from gpuwatch.render.activity import activity, how_to_go_on
from gpuwatch.render.axes import seconds_axis
from gpuwatch.render.chart import LIMIT_KEY, Chart, Trace, draw_chart
from gpuwatch.render.lines import Line, Span, clean, join
from gpuwatch.render.palette import series_ink
from gpuwatch.render.scaling_charts import (
    IDEAL_KEY,
    Now,
    by_workers,
    legend,
    throughput_chart,
    throughput_unit,
)
from gpuwatch.ui.panel import Contents, Panel, centred

_SHRINK_BELOW = 0.55
_HEADROOM = 1.15
_LEAST_ROWS_FOR_TIME_LABELS = 6


@dataclass(frozen=True)
class Plot:
    title: str
    chart: Chart
    headline: Line = ()
    footer: Line = ()
    if_empty: str = ""


class PlotPanel(Panel):
    def __init__(self, plot: Callable[[Snapshot, int], Plot], *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._plot = plot
        self._top = 0.0
        self._drawn: tuple[object, list[Line]] = (None, [])

    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        plot = self._plot(snapshot, height)
        chart = plot.chart
        if not (chart.markers or any(y is not None for t in chart.traces for _, y in t.points)):
            return Contents(plot.title, centred(plot.if_empty, width, height))
        # The scale stays while the data fits it, so that a moving line means a moving figure.
        if not _SHRINK_BELOW * self._top <= chart.top <= self._top:
            self._top = chart.top
        chart = replace(chart, top=self._top)
        if self._drawn[0] != (chart, width, height):
            self._drawn = (chart, width, height), draw_chart(chart, width, height)
        return Contents(plot.title, self._drawn[1], plot.headline, plot.footer)


def _now(snapshot: Snapshot) -> Now:
    return Now(snapshot.asked.series, snapshot.asked.workers)


def _muted(text: str) -> Line:
    return (Span(text, "muted"),)


def _waiting(snapshot: Snapshot) -> str:
    if snapshot.replayed:
        return "Nothing had been measured at this moment."
    if not snapshot.asked.workers:
        return "Press + to add a worker."
    states = {worker.state for worker in snapshot.workers}
    if states == {"failed"}:
        return "Press r to try again, or o to choose another workload."
    if snapshot.asked.paused:
        return how_to_go_on(snapshot)
    doing = activity(snapshot)
    return f"{doing[0].upper()}{doing[1:]}…"


def throughput(snapshot: Snapshot, _: int, *, with_fits: bool = False) -> Plot:
    footer = join(Span("  "), [legend(snapshot.series), IDEAL_KEY])
    chart = throughput_chart(snapshot.series, _now(snapshot), with_fits=with_fits)
    unit = _muted(throughput_unit(snapshot.series))
    return Plot("Throughput by workers", chart, unit, footer, _waiting(snapshot))


def latency_by_workers(snapshot: Snapshot, _: int) -> Plot:
    chart = by_workers(
        snapshot.series, lambda p: p.p50_ms, _now(snapshot), dotted=lambda p: p.p99_ms
    )
    key = _muted("⠤⠤ p50  ⠂⠂ p99")
    if limit_ms := snapshot.max_p99_ms:
        chart = replace(chart, limit=limit_ms)
        key += (Span(f"  {LIMIT_KEY}"), *_muted(f" limit {duration(limit_ms)}"))
    return Plot("Latency", chart, _muted("ms"), key, _waiting(snapshot))


def efficiency(snapshot: Snapshot, _: int) -> Plot:
    chart = by_workers(
        snapshot.series, lambda p: p.efficiency and 100 * p.efficiency, _now(snapshot)
    )
    return Plot("Efficiency", _in_percent(chart), _muted("%"), if_empty=_waiting(snapshot))


def load_by_workers(snapshot: Snapshot, _: int) -> Plot:
    points = (point for series in snapshot.series for point in series.points)
    if snapshot.gpu or any(point.gpu_util_pct is not None for point in points):
        chart = by_workers(snapshot.series, lambda p: p.gpu_util_pct, _now(snapshot))
        return Plot("GPU busy", _in_percent(chart), _muted("%"), if_empty="n/a")
    chart = by_workers(snapshot.series, lambda p: p.cpu_pct and p.cpu_pct / 100, _now(snapshot))
    chart = replace(chart, top=max(1.0, chart.top))
    return Plot("CPU use", chart, _muted("cores"), _muted("GPU busy: n/a"), _waiting(snapshot))


def memory_by_workers(snapshot: Snapshot, _: int) -> Plot:
    chart = by_workers(
        snapshot.series, lambda p: p.memory_mib, _now(snapshot), dotted=lambda p: p.gpu_mem_mib
    )
    has_gpu = any(p.gpu_mem_mib is not None for each in snapshot.series for p in each.points)
    key = _muted("⠤⠤ RAM  ⠂⠂ GPU") if has_gpu else ()
    return Plot("Memory", chart, _muted("MiB"), key, _waiting(snapshot))


def _in_percent(chart: Chart) -> Chart:
    """Noise of a few percent above 100 is not worth a new scale."""
    highest = max((marker.y for marker in chart.markers), default=0.0)
    return replace(chart, top=100 if highest < 105 else chart.top)


def latency_over_time(snapshot: Snapshot, rows: int) -> Plot:
    traces = [_over_time(snapshot, lambda moment: moment.p99_ms, "muted")]
    for number in dict.fromkeys(moment.series for moment in snapshot.history):
        own = replace(snapshot, history=tuple(m for m in snapshot.history if m.series == number))
        traces.append(_over_time(own, lambda moment: moment.p50_ms, series_ink(number)))
    highest = max((y or 0.0 for trace in traces for _, y in trace.points), default=0.0)
    chart = _time_chart(snapshot, traces, highest * _HEADROOM)
    now = snapshot.now or Moment(elapsed_s=0, series=0)
    headline = (
        Span(f"p50 {figure(now.p50_ms)}", f"{series_ink(snapshot.asked.series)} bold"),
        Span(f"  p99 {figure(now.p99_ms)}  ms", "muted"),
    )
    # The chart below it has the same time axis.
    chart = replace(chart, x_labels=rows >= _LEAST_ROWS_FOR_TIME_LABELS)
    return Plot("Latency", chart, headline, if_empty=_waiting(snapshot))


def load_over_time(snapshot: Snapshot, _: int) -> Plot:
    if gpu := snapshot.gpu:
        title, latest_pct = f"GPU {gpu.index} busy", gpu.util_pct
        trace = _over_time(snapshot, lambda moment: moment.gpu_util_pct, "gpu")
    else:
        cores = snapshot.machine.cores if snapshot.machine else 1
        trace = _over_time(snapshot, lambda m: m.cpu_pct and m.cpu_pct / cores, "gpu")
        title, latest_pct = "CPU busy", trace.points[-1][1] if trace.points else None
    title += f" on {clean(snapshot.nodes[0].name)}" if snapshot.nodes else ""
    chart = _time_chart(snapshot, [replace(trace, style="area")], 100)
    chart = replace(chart, marks=tuple((x, "") for x, _ in chart.marks))
    return Plot(title, chart, (Span(percent(latest_pct), "gpu bold"),), if_empty="n/a")


def _over_time(snapshot: Snapshot, reading: Callable[[Moment], float | None], ink: str) -> Trace:
    ages = ((round(snapshot.elapsed_s - each.elapsed_s), each) for each in snapshot.history)
    return Trace(tuple((-age, reading(each)) for age, each in ages if age <= HISTORY_S), ink)


def _time_chart(snapshot: Snapshot, traces: list[Trace], top: float) -> Chart:
    now_s = round(snapshot.elapsed_s)
    marks = tuple(
        (math.floor(mark.elapsed_s) - now_s, mark.label)
        for mark in snapshot.marks
        if mark.elapsed_s <= snapshot.elapsed_s
    )
    return Chart(seconds_axis(HISTORY_S), top, tuple(traces), marks=marks)
