"""The answer in words."""

from __future__ import annotations

from collections.abc import Sequence

from gpuwatch.analysis.answer import (
    has_fixed_rate,
    latency_for_limit,
    nearest_to_limit,
    rank_series,
    throughput,
)
from gpuwatch.analysis.nouns import worker_noun, workers_of
from gpuwatch.figures import counted, duration, figure
from gpuwatch.records.results import Series
from gpuwatch.render.lines import Line, Span, clean
from gpuwatch.render.names import series_names

_NO_P99 = " (by its slowest step: a p99 takes 100 steps, so sweep with more --seconds)"
LIMIT_WORDS = {
    "gil": "Limited by the GIL",
    "cpu": "Limited by the CPU",
    "memory": "Limited by memory speed",
    "lock": "Limited by a lock",
    "gpu": "Limited by the GPU",
    "throttle": "Limited by throttling",
    "communication": "Limited by communication",
    "none": "Still scaling",
    "unknown": "No clear limit",
}


def answer(series: Series, max_p99_ms: float | None) -> Line:
    measured = [point for point in series.points if throughput(point) > 0]
    if not measured and any(point.steps and not point.error for point in series.points):
        return (Span("Its steps got no items done. Set worker.items_per_step above 0.", "bad"),)
    if not measured and any(point.steps for point in series.points):
        why = f"at each, a {worker_noun(series)} failed after a time"
        return (Span(f"No count is recommended: {why}.", "bad"),)
    if not measured:
        return (Span("Nothing was measured.", "bad"),)
    best = _best(series, max_p99_ms)
    if series.limit is None or len(series.points) == 1:  # one count shows no limit
        return best
    limit = series.limit
    return (
        *best,
        Span(f" {LIMIT_WORDS[limit.kind]}: ", "text bold"),
        Span(clean(f"{limit.evidence} ")),
        Span(clean(limit.advice), "accent"),
    )


def _best(series: Series, max_p99_ms: float | None) -> Line:
    within = "" if max_p99_ms is None else f" with p99 within {duration(max_p99_ms)}"
    if series.best_workers is not None:
        point = next(each for each in series.points if each.workers == series.best_workers)
        rate = figure(point.items_per_s)
        rate = f"{rate} {clean(series.unit)}/s" if series.unit else f"with a throughput of {rate}"
        return (
            Span(f"Best{within}: {workers_of(series, point.workers)}", "good bold"),
            Span(f", {rate}"),
            *[Span(" (the only count tried)", "muted")] * (len(series.points) == 1),
            *_doubt(series),
            *[Span(_NO_P99, "warn")] * (max_p99_ms is not None and point.p99_ms is None),
            Span("."),
        )
    kept_up = [each for each in series.points if throughput(each) and each.status != "overload"]
    if not kept_up:
        return (Span(f"No count keeps up with {clean(series.load or 'the load')}.", "warn bold"),)
    if (nearest := nearest_to_limit(kept_up)) is None:
        return (Span("No count is known to meet --max-p99: there are no latencies.", "warn bold"),)
    lowest = duration(latency_for_limit(nearest))
    return (
        Span(f"No count has p99 within {duration(max_p99_ms)}.", "warn bold"),
        Span(f" The nearest is {lowest}, with {workers_of(series, nearest.workers)}"),
        *[Span(_NO_P99, "warn")] * (nearest.p99_ms is None),
        Span("."),
    )


def _doubt(*all_series: Series) -> Line:
    """With an interval, the noise has been allowed for."""
    points = [p for each in all_series for p in each.points if p.workers == each.best_workers]
    if len(points) > 1 and any(point.crowded for point in points):
        return (Span(" (while other programs took cores, so measure again)", "warn"),)
    unsure = any(point.status == "noisy" and point.items_per_s_low is None for point in points)
    return (Span(" (from one noisy visit)", "warn"),) if unsure else ()


def comparison(all_series: Sequence[Series]) -> Line:
    """Which series wins, by how much, or that they tie. Empty where there is nothing to say."""
    measured = [each for each in all_series if any(map(throughput, each.points))]
    # A series with a background job is no rival of the same one without it.
    if any(each.background for each in measured):
        measured = [each for each in measured if each.background]
    if len(measured) < 2:
        return ()
    fixed_rate = all(map(has_fixed_rate, measured))
    ranking, names = rank_series(measured, fixed_rate=fixed_rate), series_names(all_series)
    if ranking.not_comparable == "units":
        return (Span("The series count different units, so none is called the winner.", "muted"),)
    if ranking.winner is None or ranking.winner_workers is None:
        return ()

    def named(series: Series, count: int) -> str:
        return f"{names[series.series]} ({counted(count, worker_noun(series))})"

    first = named(ranking.winner, ranking.winner_workers)
    if ranking.runner_up is None or ranking.runner_up_workers is None:
        return (
            Span(f"{first} wins", "good bold"),
            Span(": no other series has a count to recommend."),
        )
    second = named(ranking.runner_up, ranking.runner_up_workers)
    if ranking.tie:
        return (Span("A tie", "text bold"), Span(f": {first} and {second} cannot be told apart."))
    margin = {
        "throughput": f"{ranking.ratio:.2f}× the throughput of {second}",
        "p99": f"its p99 is {ranking.ratio:.2f}× lower than that of {second}",
        "workers": f"it keeps up with fewer {worker_noun(ranking.winner)}s than {second}",
    }[ranking.by or "throughput"]
    doubt = _doubt(ranking.winner, ranking.runner_up)
    return (Span(f"{first} wins", "good bold"), Span(f": {margin}"), *doubt, Span("."))


def fitted_curve(series: Series) -> Line:
    if (usl := series.usl) is None:
        return ()
    terms = f"λ = {figure(usl.rate)}, σ = {figure(usl.contention)}, κ = {figure(usl.coherency)}"
    return (Span(f"Fitted curve (Universal Scalability Law): {terms}.", "muted"),)
