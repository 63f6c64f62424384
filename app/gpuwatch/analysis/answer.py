"""From measured points to the answer: speed-ups, the recommended count, and the best series."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from gpuwatch.analysis.ties import CLOSE, is_tie
from gpuwatch.records.results import Point, Series


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """The two best series, each at its recommended count."""

    winner: Series | None = None
    runner_up: Series | None = None
    winner_workers: int | None = None
    runner_up_workers: int | None = None
    by: Literal["throughput", "workers", "p99"] | None = None
    ratio: float | None = None  # how many times better the winner is by that measure: 1 or more
    tie: bool = False
    # "no_count": fewer than two series have a recommended count. If one has, it is `winner`.
    not_comparable: Literal["units", "no_count"] | None = None


def has_fixed_rate(series: Series) -> bool:
    return (series.load or "").startswith("rate")


def throughput(point: Point) -> float:
    """Items a second, for ordering points: 0 where the point failed or measured nothing."""
    return 0.0 if point.status == "failed" else point.items_per_s or 0.0


def latency_for_limit(point: Point) -> float | None:
    """p99 in ms. Where there were too few steps for one, the slowest step stands in."""
    return point.max_ms if point.p99_ms is None else point.p99_ms


def meets_limit(point: Point, max_p99_ms: float | None) -> bool:
    """Whether the point is known to be within the latency limit, if there is one."""
    latency_ms = latency_for_limit(point)
    return max_p99_ms is None or (latency_ms is not None and latency_ms <= max_p99_ms)


def nearest_to_limit(points: Iterable[Point]) -> Point | None:
    """Of those that kept up, the one with the lowest latency."""
    timed = (each for each in points if recommendable(each, None) and latency_for_limit(each))
    return min(timed, key=lambda point: latency_for_limit(point) or math.inf, default=None)


def recommendable(point: Point, max_p99_ms: float | None) -> bool:
    """Whether the point ran, kept up with its load and met the latency limit."""
    return throughput(point) > 0 and point.status != "overload" and meets_limit(point, max_p99_ms)


def with_speedups(points: Iterable[Point]) -> tuple[Point, ...]:
    """The points in rising count, with speed-up and efficiency against the smallest measured."""
    ordered = sorted(points, key=lambda point: point.workers)
    base = next((point for point in ordered if throughput(point) > 0), None)

    def against_base(point: Point) -> Point:
        if base is None or throughput(point) <= 0:
            return replace(point, speedup=None, efficiency=None)
        speedup = throughput(point) / throughput(base)
        return replace(point, speedup=speedup, efficiency=speedup * base.workers / point.workers)

    return tuple(map(against_base, ordered))


def with_memory_per_worker(points: Sequence[Point]) -> tuple[Point, ...]:
    """What each worker beyond the smallest measured count adds. The points are in rising count."""

    def added(point: Point, reading: str) -> float | None:
        base = next((each for each in points if getattr(each, reading) is not None), point)
        if base is point or getattr(point, reading) is None:
            return None
        grown_mib: float = getattr(point, reading) - getattr(base, reading)
        return grown_mib / (point.workers - base.workers)

    return tuple(
        replace(
            point,
            memory_per_worker_mib=added(point, "memory_mib"),
            gpu_mem_per_worker_mib=added(point, "gpu_mem_mib"),
        )
        for point in points
    )


def best_workers(
    points: Sequence[Point], *, max_p99_ms: float | None = None, fixed_rate: bool = False
) -> int | None:
    """The smallest measured count that ties with the best of those that meet the limit.

    Under a fixed rate, it is the smallest that keeps up and meets the limit.
    """
    candidates = [point for point in points if recommendable(point, max_p99_ms)]
    if candidates and not fixed_rate:
        fastest = max(candidates, key=throughput)
        measured = [point for point in points if throughput(point) > 0]
        candidates = [point for point in candidates if is_tie(point, fastest, measured)]
    return min((point.workers for point in candidates), default=None)


def rank_series(series: Sequence[Series], *, fixed_rate: bool = False) -> Ranking:
    """Compare series at their `best_workers`, in items a second.

    Under a fixed rate all that keep up are equally fast: the fewest workers win, then the best p99.
    """
    recommended = [(line, _recommended_point(line)) for line in series]
    entries = [(line, point) for line, point in recommended if point is not None]
    if len(entries) < 2:
        only = entries[0][0] if entries else None
        return Ranking(
            winner=only,
            winner_workers=only.best_workers if only else None,
            not_comparable="no_count",
        )
    if len({line.unit for line, _ in entries}) > 1:
        return Ranking(not_comparable="units")

    if fixed_rate:
        entries.sort(key=lambda entry: (entry[1].workers, entry[1].p99_ms or math.inf))
    else:
        entries.sort(key=lambda entry: -throughput(entry[1]))
    (winner, first), (runner_up, second) = entries[:2]
    ranking = Ranking(
        winner=winner,
        runner_up=runner_up,
        winner_workers=first.workers,
        runner_up_workers=second.workers,
    )
    if not fixed_rate:
        tie = is_tie(second, first, [point for _, point in entries])
        ratio = throughput(first) / throughput(second)
        return replace(ranking, by="throughput", ratio=ratio, tie=tie)
    if first.workers == second.workers and first.p99_ms and second.p99_ms:
        tie = first.p99_ms >= second.p99_ms * (1 - CLOSE)
        return replace(ranking, by="p99", ratio=second.p99_ms / first.p99_ms, tie=tie)
    tie = first.workers == second.workers
    return replace(ranking, by="workers", ratio=second.workers / first.workers, tie=tie)


def _recommended_point(series: Series) -> Point | None:
    at_count = (point for point in series.points if point.workers == series.best_workers)
    return next((point for point in at_count if throughput(point) > 0), None)
