"""The answer for points that were measured elsewhere."""

from __future__ import annotations

from dataclasses import replace

from gpuwatch.analysis.answer import (
    best_workers,
    has_fixed_rate,
    throughput,
    with_memory_per_worker,
    with_speedups,
)
from gpuwatch.analysis.limits import name_limit
from gpuwatch.analysis.usl import fit_usl
from gpuwatch.records.results import Series


def answer_from_table(series: Series, max_p99_ms: float | None) -> Series:
    """A table can show that a curve still rises, but not what stops it."""
    points = with_memory_per_worker(with_speedups(series.points))
    fitted = [] if has_fixed_rate(series) else [point for point in points if throughput(point) > 0]
    limit = name_limit(replace(series, points=points), {})
    return replace(
        series,
        points=points,
        usl=fit_usl([point.workers for point in fitted], [*map(throughput, fitted)]),
        best_workers=best_workers(points, max_p99_ms=max_p99_ms, fixed_rate=has_fixed_rate(series)),
        limit=limit if limit.kind == "none" else None,
    )
