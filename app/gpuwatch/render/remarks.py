"""What else a series shows, beside its best count and its limit."""

from __future__ import annotations

from functools import partial

from gpuwatch.analysis.answer import (
    has_fixed_rate,
    latency_for_limit,
    meets_limit,
    nearest_to_limit,
    throughput,
)
from gpuwatch.analysis.nouns import workers_of
from gpuwatch.analysis.ties import CLOSE
from gpuwatch.figures import duration, figure, memory, with_unit
from gpuwatch.records.results import Point, Series
from gpuwatch.render.lines import Line, Span, clean
from gpuwatch.render.names import short_workload
from gpuwatch.render.phases import phase_split

_BAR_WIDTH = 20
_MEMORY_WORTH_NAMING_MIB = 1.0


def remarks(series: Series, max_p99_ms: float | None = None) -> list[Line]:
    """At the count that the answer names, or else at the largest one measured."""
    measured = [point for point in series.points if point.steps and not point.error]
    if not measured:
        return []
    best = next((p for p in measured if p.workers == series.best_workers), None)
    point = best or nearest_to_limit(measured) or measured[-1]
    lines = [
        _passed_over(series, best, max_p99_ms) if best else (),
        _phases(series, point),
        _prediction(point),
        _background(series, point),
        _memory(series, measured[-1]),
        _compiling(series),
        _disturbances(series, measured),
    ]
    return [line for line in lines if line]


def background_cost(point: Point) -> str | None:
    """None until the same count has been measured without the job."""
    pairs = {
        "p50": (point.p50_without_background_ms, point.p50_ms),
        "p99": (point.p99_without_background_ms, point.p99_ms),
    }
    changes = [
        f"{name} {figure(alone)} → {figure(beside)} ms ({beside / alone - 1:+.0%})"
        for name, (alone, beside) in pairs.items()
        if alone and beside
    ]
    return ", ".join(changes) + " on a busy machine" * bool(point.crowded) if changes else None


def _labelled(label: str, text: str) -> Line:
    return Span(f"{label}: ", "muted"), Span(clean(text))


def _passed_over(series: Series, best: Point, max_p99_ms: float | None) -> Line:
    """Why a row with a higher throughput than the best one is not the answer."""
    faster = [
        p for p in series.points if p.status != "overload" and throughput(p) > throughput(best)
    ]
    reasons = []
    tied = [point for point in faster if meets_limit(point, max_p99_ms)]
    if tied and not has_fixed_rate(series):
        reasons.append(
            f"the gain with {_counts(series, tied)} is under {CLOSE:.0%} or within the noise"
        )
    if late := [point for point in faster if not meets_limit(point, max_p99_ms)]:
        reason = f"with {_counts(series, late)} the latency limit is not met"
        if nearest := nearest_to_limit(late):
            which = "slowest step" if nearest.p99_ms is None else "p99"
            reason += f" ({which} {duration(latency_for_limit(nearest))} with {nearest.workers})"
        reasons.append(reason)
    return _labelled("Passed over", f"{'; '.join(reasons)}.") if reasons else ()


def _counts(series: Series, points: list[Point]) -> str:
    *others, last = (point.workers for point in points)
    return "".join(f"{each}, " for each in others) + workers_of(series, last)


def _phases(series: Series, point: Point) -> Line:
    if not point.phases_ms:
        return ()
    label = Span(f"A step with {workers_of(series, point.workers)}: ", "muted")
    return label, *phase_split(point.phases_ms, point.mean_ms, _BAR_WIDTH)


def _prediction(point: Point) -> Line:
    if not (point.predicted_ms and point.mean_ms):
        return ()
    measured = f"{duration(point.mean_ms)} a step, against {duration(point.predicted_ms)} predicted"
    return _labelled("Measured", f"{measured} ({point.mean_ms / point.predicted_ms:.2f}×).")


def _background(series: Series, point: Point) -> Line:
    if series.background is None or point.background_steps_per_s is None:
        return ()
    done = with_unit(point.background_steps_per_s, "steps/s")
    cost = background_cost(point)
    effect = f"Their {cost}." if cost else "Its cost is unknown: there is no point without it."
    beside = f"{short_workload(series.background)} got {done} done beside"
    return _labelled("Background", f"{beside} {workers_of(series, point.workers)}. {effect}")


def _memory(series: Series, point: Point) -> Line:
    amounts = [
        f"{memory(mib)} of {kind}"
        for mib, kind in (
            (point.memory_per_worker_mib, "RAM"),
            (point.gpu_mem_per_worker_mib, "GPU memory"),
        )
        if mib is not None and mib >= _MEMORY_WORTH_NAMING_MIB
    ]
    shared = ", with the weights shared" if series.share_weights else ""
    text = f"each further {series.mode or 'worker'} adds {' and '.join(amounts)}{shared}."
    return _labelled("Memory", text) if amounts else ()


def _compiling(series: Series) -> Line:
    if series.compile_s is None:
        return ()
    return _labelled("Compiling", f"{duration(1000 * series.compile_s)}, which is in no point.")


def _disturbances(series: Series, points: list[Point]) -> Line:
    counts = partial(_counts, series)
    sentences = []
    if flagged := [point for point in points if point.crowded]:
        cores = max(point.foreign_cores or 0.0 for point in flagged)
        sentences.append(
            f"Other programs took up to {cores:.1f} cores at {counts(flagged)}, "
            "which skews these figures."
        )
    if flagged := [point for point in points if point.foreign_gpu_processes]:
        sentences.append(f"Another program was on the GPU at {counts(flagged)}.")
    if flagged := [point for point in points if point.throttled]:
        sentences.append(f"The GPU was throttled at {counts(flagged)}.")
    return (Span(" ".join(sentences), "warn"),) if sentences else ()
