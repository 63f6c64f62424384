"""How each point's latencies spread."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from gpuwatch.analysis.histogram import Histogram
from gpuwatch.records.steps import Floats
from gpuwatch.report import svg
from gpuwatch.report.rows import choose_rows, left_out, rows_figure
from gpuwatch.report.sessions import Shown
from gpuwatch.report.svg import Chart, Key, colour

_CURVE_POINTS = 160


def distribution_chart(shown: Sequence[Shown]) -> Chart | None:
    rows = choose_rows(shown, lambda each, point: each.latency(point).count)
    if not rows:
        return None
    drawing, axes = rows_figure(rows, "ms, on a logarithmic scale")
    latencies = [row.shown.latency(row.point) for row in rows]
    low = max(1, min(each.min_ns for each in latencies)) / 1e6 / 1.1
    high = max(1, *(each.max_ns for each in latencies)) / 1e6 * 1.1
    grid = np.geomspace(low, high, _CURVE_POINTS)
    for row, latency in zip(rows, latencies, strict=True):
        ink, base = colour(row.shown.ink), row.y + 0.3
        values_ms, weights = _buckets_ms(latency)
        counts, _ = np.histogram(values_ms.clip(low, high), grid, weights=weights)
        density = np.convolve(counts, (1, 4, 6, 4, 1), "same")
        heights = base - 0.78 * density / density.max()
        middles = np.sqrt(grid[:-1] * grid[1:])
        axes.fill_between(middles, base, heights, color=ink, alpha=0.4, linewidth=0)
        axes.plot([latency.min_ns / 1e6, latency.max_ns / 1e6], [base] * 2, color=ink, linewidth=1)
        for value_ms, marker in ((row.point.p50_ms, "o"), (row.point.p99_ms, "|")):
            if value_ms:
                size = 3.5 if marker == "o" else 10
                axes.plot(value_ms, base, marker, color=colour("text"), ms=size, mew=1.4)
    axes.set_xscale("log")
    axes.set_xlim(low, high)
    axes.minorticks_off()
    if (decades := math.log10(high / low)) < 0.7:
        axes.set_xticks([t for t in MaxNLocator(5).tick_values(low, high) if low <= t <= high])
    else:
        within = (1, 2, 5) if decades < 2.4 else (1,)
        axes.xaxis.set_major_locator(LogLocator(subs=within, numticks=9))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: svg.short(value)))
    caption = f"The measured steps, from the fastest to the slowest.{left_out(shown, rows)}"
    keys = [Key("●", "text", "p50"), Key("|", "text", "p99")]
    title = "Latency distribution"
    return Chart(title, caption, svg.inline(drawing, title), keys)


def _buckets_ms(latency: Histogram) -> tuple[Floats, Floats]:
    """The buckets are even in the logarithm, and run from the fastest step to the slowest."""
    buckets, weights = np.array(sorted(latency.weights.items()), dtype=float).T
    ends = np.log([max(1, latency.min_ns), max(1, latency.max_ns)])
    return np.exp(np.interp(buckets, buckets[[0, -1]], ends)) / 1e6, weights
