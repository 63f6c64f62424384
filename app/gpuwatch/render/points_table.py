"""The table of points."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from gpuwatch.figures import UNKNOWN, figure, memory, percent, with_unit
from gpuwatch.records.results import Point, Series
from gpuwatch.render.columns import Column, known, lay_out
from gpuwatch.render.lines import Line, Span, clean, crop, join, wrap
from gpuwatch.render.names import series_names, tag
from gpuwatch.render.point_cells import efficiency, entries_of, interval, is_best, speedup
from gpuwatch.render.scaling_charts import throughput_unit, units_differ

_STATUS_INKS = {"ok": "muted", "noisy": "warn", "overload": "warn", "failed": "bad bold"}
_LEAST_NAME_WIDTH = 6
_NOTABLE_PEAK = 1.1


def points_table(all_series: Sequence[Series], width: int) -> tuple[Line, list[Line]]:
    """The header and the rows. A column with nothing known in it is left out."""
    names = series_names(all_series)
    entries = entries_of(all_series)
    points = [point for _, point in entries]

    def column(title: str, text: Callable[[Point], str], expendability: int) -> list[Column]:
        texts = [text(point) for point in points]
        shown = set(texts) != {UNKNOWN} or title == "p99 ms"
        return [Column(clean(title), [*map(known, texts)], expendability)] if shown else []

    phases = dict.fromkeys(name for point in points for name in point.phases_ms or ())
    unit = throughput_unit(all_series)
    same_unit = not units_differ(all_series)
    rates = [
        (Span(_rate(point, None if same_unit else each.unit), "text bold"),)
        for each, point in entries
    ]
    # The name takes no more than its share, or it would crowd out the figures.
    name_width = max(_LEAST_NAME_WIDTH, width // 3)
    tags = [crop(tag(each, names[each.series]), name_width) for each, _ in entries]
    columns = [
        Column("series", tags, right_aligned=False, shrinks_to=_LEAST_NAME_WIDTH),
        Column("workers", [(Span(str(point.workers)),) for point in points]),
        Column(unit if same_unit else "throughput", rates),
        *column("95% interval", interval, 1),
        *(
            column("steps/s", lambda p: figure(p.steps_per_s), 9)
            * (unit != "steps/s" or not same_unit)
        ),
        *column("speed-up", speedup, 3),
        *column("efficiency", efficiency, 8),
        *column("p50 ms", lambda p: figure(p.p50_ms), 4),
        *column("p99 ms", lambda p: figure(p.p99_ms), 2),
        *column("round ms", lambda p: figure(p.round_ms), 1),
        *column("empty round", lambda p: figure(p.empty_round_ms), 1),
        *column("predicted ms", lambda p: figure(p.predicted_ms), 1),
        *(each for name in phases for each in column(f"{name} ms", _phase_time(name), 6)),
        *column("comm", lambda p: percent(p.communication_pct), 3),
        *column("background/s", lambda p: figure(p.background_steps_per_s), 3),
        *column("CPU", lambda p: percent(p.cpu_pct), 7),
        *column("memory", lambda p: memory(p.memory_mib), 6),
        *column("peak", lambda p: memory(p.peak_memory_mib), 6) * any(map(_has_spikes, points)),
        *column("per worker", lambda p: memory(p.memory_per_worker_mib), 6),
        *column("GPU busy", lambda p: percent(p.gpu_util_pct), 5),
        *column("GPU memory", lambda p: memory(p.gpu_mem_mib), 10),
        *column("J/step", lambda p: figure(p.joules_per_step), 10),
        *column("steps", lambda p: UNKNOWN if p.steps is None else f"{p.steps:,}", 11),
        Column("status", [_status(series, point) for series, point in entries], 0, False),
    ]
    header, rows = lay_out(columns, width)
    lines = []
    for row, point in zip(rows, points, strict=True):
        lines.append(row)
        if point.error:
            lines += (
                (Span("  "), *part) for part in wrap((Span(clean(point.error), "bad"),), width - 2)
            )
    return header, lines


def _rate(point: Point, unit: str | None) -> str:
    return with_unit(point.items_per_s, f"{clean(unit)}/s") if unit else figure(point.items_per_s)


def _phase_time(name: str) -> Callable[[Point], str]:
    return lambda point: figure((point.phases_ms or {}).get(name))


def _has_spikes(point: Point) -> bool:
    return (point.peak_memory_mib or 0.0) > _NOTABLE_PEAK * (point.memory_mib or math.inf)


def _status(series: Series, point: Point) -> Line:
    remarks = (
        (point.status, _STATUS_INKS[point.status]),
        (f"{point.starved} starved" if point.starved else "", "warn"),
        ("" if point.straggler_rank is None else f"rank {point.straggler_rank} lags", "warn"),
        ("throttled" if point.throttled else "", "warn"),
        ("GPU shared" if point.foreign_gpu_processes else "", "warn"),
        ("busy machine" if point.crowded else "", "warn"),
        ("sampled" if point.sampled else "", "muted"),
        ("best" if is_best(series, point) else "", "good bold"),
    )
    return join(Span(", ", "muted"), [(Span(text, ink),) for text, ink in remarks if text])
