"""Which count an `auto` sweep measures next, judged from single, somewhat noisy visits."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from statistics import median

from gpuwatch.analysis.answer import latency_for_limit, meets_limit, recommendable, throughput
from gpuwatch.analysis.ties import CLOSE
from gpuwatch.analysis.usl import FEWEST_COUNTS
from gpuwatch.records.results import Point

_REAL_GAIN = 1.10  # a smaller gain between two single visits may be noise
_ON_PLATEAU = 0.93  # the 5% of a tie, and a little for noise
_WORTH_SAVING = 0.10  # a further point must promise this share fewer workers, or more


def next_count(
    points: Sequence[Point], *, ceiling: int, max_p99_ms: float | None, fixed_rate: bool
) -> int | None:
    """The next count to measure, or None when done.

    It is never one of `points`, above `ceiling`, or at or above a count that failed.
    """
    failed = min((point.workers for point in points if point.status == "failed"), default=None)
    top = ceiling if failed is None else min(ceiling, failed - 1)
    curve = sorted((p for p in points if p.workers <= top), key=lambda point: point.workers)
    if not curve:
        return 1 if top >= 1 else None

    eligible = [point for point in curve if recommendable(point, max_p99_ms)]
    if fixed_rate:
        if eligible:
            return _between(_count_below(curve, eligible[0]), eligible[0].workers)
        return _climb(curve, ceiling, failed, fixed_rate=True)

    # Latency rises with the count, but one slow visit proves nothing.
    past_limit = len(curve) > 1 and not any(meets_limit(p, max_p99_ms) for p in curve[-2:])
    return (
        (None if past_limit else _climb(curve, ceiling, failed, fixed_rate=False))
        or _toward_latency_limit(curve, eligible)
        or _toward_knee(curve, eligible)
        or _enough_to_fit(curve, top)
    )


def _climb(
    curve: Sequence[Point], ceiling: int, failed: int | None, *, fixed_rate: bool
) -> int | None:
    """Double for as long as the last doubling helped."""
    largest = curve[-1].workers
    before = [point for point in curve if point.workers <= largest / 2]
    since = curve[len(before) :]
    helped = _peak(since) > _peak(before) * _REAL_GAIN
    if fixed_rate:  # once workers keep up, more of them can only shorten the queue
        helped = helped or _lowest_latency(since) * _REAL_GAIN < _lowest_latency(before)

    if not helped and largest > 2:
        # The second opinion on a flat doubling comes from halfway, which is cheaper than from
        # twice as far, and finds a peak that lies between.
        return _between(before[-1].workers, largest) if before and len(since) == 1 else None
    doubled = min(2 * largest, ceiling)
    if failed is not None and doubled >= failed:
        return _between(largest, failed) if failed > largest * (1 + 2 * _WORTH_SAVING) else None
    return doubled if doubled > largest else None


def _toward_latency_limit(curve: Sequence[Point], eligible: Sequence[Point]) -> int | None:
    """Bisect between the last count that meets the limit and the next, while that could pay."""
    if not eligible:
        return None
    last = eligible[-1].workers
    beyond = next((point for point in curve if point.workers > last), None)
    if beyond is None or _peak(eligible) >= throughput(beyond) * (1 - CLOSE):
        return None
    return _between(last, beyond.workers)


def _toward_knee(curve: Sequence[Point], eligible: Sequence[Point]) -> int | None:
    """Look for a smaller count that reaches the plateau."""
    if not eligible:
        return None
    near_peak = _peak(eligible) / _REAL_GAIN
    plateau = median(throughput(point) for point in eligible if throughput(point) >= near_peak)
    knee = next(point for point in eligible if throughput(point) >= plateau * _ON_PLATEAU)
    below = next((point for point in reversed(curve) if point.workers < knee.workers), None)
    if below is None or (halfway := _between(below.workers, knee.workers)) is None:
        return None
    if throughput(below) <= 0:
        return halfway
    # Even perfect scaling from the point below would need this many workers.
    fewest = below.workers * plateau / throughput(below)
    if fewest > knee.workers * (1 - _WORTH_SAVING):
        return None
    return min(max(halfway, round(fewest)), knee.workers - 1)


def _enough_to_fit(curve: Sequence[Point], top: int) -> int | None:
    if len(curve) >= FEWEST_COUNTS:
        return None
    measured = {point.workers for point in curve}
    return next((count for count in range(1, top + 1) if count not in measured), None)


def _between(low: int, high: int) -> int | None:
    return (low + high) // 2 if high - low > 1 else None


def _count_below(curve: Sequence[Point], point: Point) -> int:
    return max((other.workers for other in curve if other.workers < point.workers), default=0)


def _peak(points: Iterable[Point]) -> float:
    return max(map(throughput, points), default=0.0)


def _lowest_latency(points: Iterable[Point]) -> float:
    kept_up = (latency_for_limit(point) for point in points if point.status != "overload")
    return min((latency_ms for latency_ms in kept_up if latency_ms is not None), default=math.inf)
