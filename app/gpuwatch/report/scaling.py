"""The charts with the worker count along the bottom."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpuwatch.analysis.answer import has_fixed_rate, throughput
from gpuwatch.figures import duration
from gpuwatch.records.results import Point
from gpuwatch.render.palette import SERIES_INKS
from gpuwatch.render.point_cells import is_best
from gpuwatch.render.scaling_charts import throughput_unit, units_differ
from gpuwatch.report import svg
from gpuwatch.report.sessions import Shown
from gpuwatch.report.svg import Chart, Key, colour

_HEIGHT_PT = 290
_MARKERS = {"●": "o", "◆": "D", "▲": "^", "■": "s", "▼": "v", "★": "*"}
_LINEAR_UP_TO = 16
_ROOM_FOR_GUIDES = 1.35  # two visits give an interval that would flatten the curves
_NEAREST_TICKS = 0.07  # of the axis


def throughput_chart(shown: Sequence[Shown]) -> Chart:
    all_series = [each.series for each in shown]
    in_steps, unit = units_differ(all_series), throughput_unit(all_series)
    drawing, axes = _by_workers(shown)
    highest = reach = 0.0
    for each in shown:
        points = _measured(each)
        scales = [(p.steps_per_s or 0) / throughput(p) if in_steps else 1.0 for p in points]
        rates = [throughput(point) * scale for point, scale in zip(points, scales, strict=True)]
        bars = [
            (point.workers, point.items_per_s_low * scale, point.items_per_s_high * scale)
            for point, scale in zip(points, scales, strict=True)
            if point.items_per_s_low is not None and point.items_per_s_high is not None
        ]
        if bars:
            counts, lows, highs = np.array(bars).T
            lengths, ink = (0 * lows, highs - lows), colour(each.ink)
            axes.errorbar(counts, lows, lengths, fmt="none", color=ink, capsize=3, alpha=0.5)
            reach = max(reach, highs.max())
        _trace(axes, each, points, rates)
        highest = max([highest, *rates])
    failures = [
        (point.workers, point.steps_per_s if in_steps else point.items_per_s)
        for series in all_series
        for point in series.points
        if point.status == "failed"
    ]
    highest = max([highest, *(rate for _, rate in failures if rate)])
    keys = [*(each.key for each in shown), *_mark_failures(axes, failures)]
    first = next(each for each in shown if _measured(each))
    if not has_fixed_rate(first.series):  # more workers would bring no more arrivals
        base = _measured(first)[0]
        counts = np.geomspace(base.workers, max(p.workers for s in all_series for p in s.points))
        ideal = counts / base.workers * ((base.steps_per_s or 0) if in_steps else throughput(base))
        axes.plot(counts, ideal, color=colour("muted"), linewidth=1, dashes=(1, 3), zorder=1)
        keys.append(Key("┄", "muted", "ideal" + f" for {first.name}" * (len(shown) > 1)))
        reach = max(reach, ideal[-1])
    svg.value_axis(axes, 1.06 * max(highest, min(reach, _ROOM_FOR_GUIDES * highest)))
    caption = "Bars are 95% intervals." if _has_intervals(shown) else "One visit gives no interval."
    if any(is_best(each.series, point) for each in shown for point in each.series.points):
        caption += " A ring marks the best count."
    if any(point.status != "ok" for each in shown for point in _measured(each)):
        caption += " A hollow point is noisy or overloaded."
    title = f"Throughput, {unit}"
    return Chart(title, caption, svg.inline(drawing, f"{title}, by workers"), keys)


def latency_chart(shown: Sequence[Shown]) -> Chart:
    drawing, axes = _by_workers(shown)
    highest = 0.0
    for each in shown:
        middle = [(p.workers, p.p50_ms) for p in _measured(each) if p.p50_ms is not None]
        tails = [point for point in _measured(each) if point.p99_ms is not None]
        _trace(axes, each, tails, [point.p99_ms or 0.0 for point in tails])
        counts, values = np.array(middle).reshape(-1, 2).T
        axes.plot(counts, values, ".", color=colour(each.ink), linewidth=1.2, linestyle=(0, (3, 2)))
        highest = max([highest, *values, *(point.p99_ms or 0.0 for point in tails)])
    keys = [each.key for each in shown]
    for limit_ms in sorted({ms for each in shown if (ms := each.session.overview.max_p99_ms)}):
        axes.axhline(limit_ms, color=colour("text"), linewidth=1, dashes=(1, 3), zorder=1)
        keys.append(Key("┄", "text", f"p99 limit, {duration(limit_ms)}"))
        highest = max(highest, min(limit_ms, 2 * highest))
    svg.value_axis(axes, 1.08 * highest)
    caption = "Solid lines are p99, which needs 100 steps. Dashed lines are p50."
    return Chart("Latency, ms", caption, svg.inline(drawing, "Latency by workers"), keys)


def _measured(shown: Shown) -> list[Point]:
    return [*filter(throughput, shown.series.points)]


def _has_intervals(shown: Sequence[Shown]) -> bool:
    return any(point.items_per_s_high for each in shown for point in each.series.points)


def _by_workers(shown: Sequence[Shown]) -> tuple[Figure, Axes]:
    drawing = svg.new_figure(svg.HALF_PT, _HEIGHT_PT)
    axes = svg.add_axes(drawing)
    counts = sorted({point.workers for each in shown for point in each.series.points})
    logarithmic = counts[-1] > _LINEAR_UP_TO
    place = np.log2 if logarithmic else float
    low, high = place(counts[0]), place(counts[-1])
    margin = 0.05 * (high - low) or 1
    if logarithmic:
        axes.set_xscale("log", base=2)
        axes.minorticks_off()
        axes.set_xlim(2 ** (low - margin), 2 ** (high + margin))
    else:
        axes.set_xlim(low - margin, high + margin)
    ticks: list[int] = []
    for count in sorted(counts, key=lambda count: count.bit_count() > 1):
        if all(abs(place(count) - place(tick)) > _NEAREST_TICKS * (high - low) for tick in ticks):
            ticks.append(count)
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_xlabel("workers")
    return drawing, axes


def _trace(axes: Axes, shown: Shown, points: Sequence[Point], values: Sequence[float]) -> None:
    ink, marker = colour(shown.ink), _MARKERS[shown.key.symbol]
    # Colours and markers come round again.
    line = ("-", "-.", ":")[(shown.series.series - 1) // SERIES_INKS % 3]
    axes.plot([point.workers for point in points], values, color=ink, linestyle=line)
    for settled, face in ((True, ink), (False, colour("card"))):
        pairs = zip(points, values, strict=True)
        own = [
            (point.workers, value) for point, value in pairs if (point.status == "ok") == settled
        ]
        size = {"D": 5.5, "*": 9}.get(marker, 6.5)
        axes.plot(*np.reshape(own, (-1, 2)).T, marker, color=ink, mfc=face, ms=size, clip_on=False)
    for point, value in zip(points, values, strict=True):
        if is_best(shown.series, point):
            axes.plot(point.workers, value, "o", color=ink, mfc="none", ms=16, clip_on=False)


def _mark_failures(axes: Axes, failures: Sequence[tuple[int, float | None]]) -> list[Key]:
    """At the rate that was measured first. With none, no height would be true."""
    keys = {}
    for count, rate in failures:
        if rate is None:
            axes.axvline(count, color=colour("bad"), linewidth=1, dashes=(3, 3), zorder=1)
            keys["┊"] = "failed"
        else:
            axes.plot(count, rate, "x", color=colour("bad"), mew=2, ms=7, clip_on=False)
            keys["✕"] = "failed after a time"
    return [Key(symbol, "bad", text) for symbol, text in keys.items()]
