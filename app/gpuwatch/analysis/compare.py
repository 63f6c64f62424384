"""Two sessions, point by point: what changed, and whether it is more than noise."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from gpuwatch.analysis.answer import has_fixed_rate, throughput
from gpuwatch.analysis.changes import Change, Estimate, changes
from gpuwatch.analysis.histogram import Histogram
from gpuwatch.analysis.intervals import relative_error, visits_behind_interval
from gpuwatch.analysis.matching import Difference, Matches, match_series
from gpuwatch.analysis.stays import PointKey
from gpuwatch.records.results import Point, Result, Series

Verdict = Literal["same", "faster", "slower", "unsure", "broken", "fixed", "failed"]
# Where no point has two visits, noise is taken to reach these ratios, if it settled or did not.
SETTLED_ALLOWANCE, NOISY_ALLOWANCE = 4 / 3, 2.0


@dataclass(frozen=True)
class Side:
    result: Result
    latencies: Mapping[PointKey, Sequence[Histogram]] = field(default_factory=dict)  # by visit


@dataclass(frozen=True, kw_only=True)
class PointChange:
    old_series: int
    new_series: int
    workers: int
    old_status: str
    new_status: str
    items_per_s: Change
    mean_ms: Change
    p99_ms: Change
    judged_by: Literal["items_per_s", "mean_ms"]
    verdict: Verdict
    regression: bool  # worse beyond the noise, and beyond the threshold if there is one

    @property
    def judged(self) -> Change:
        return self.items_per_s if self.judged_by == "items_per_s" else self.mean_ms


@dataclass(frozen=True)
class Differences:
    matches: Matches
    points: list[PointChange]
    environment: list[Difference]
    fail_over_pct: float | None

    @property
    def regressions(self) -> list[PointChange]:
        return [point for point in self.points if point.regression]


@dataclass(frozen=True)
class _Measured:
    series: Series
    point: Point
    visits: Sequence[Histogram]


_Pair = tuple[_Measured, _Measured]


def compare(old: Side, new: Side, fail_over_pct: float | None = None) -> Differences:
    matches = match_series(old.result.series, new.result.series)
    pairs = [
        (_measured(old, before, old_point), _measured(new, after, new_point))
        for before, after in matches.pairs
        for old_point in before.points
        for new_point in after.points
        if old_point.workers == new_point.workers
    ]
    by_measure = (
        changes([(estimate(before), estimate(after)) for before, after in pairs])
        for estimate in (_throughput, _mean, _p99)
    )
    points = [
        _judge(pair, rate, mean, p99, fail_over_pct or 0.0)
        for pair, rate, mean, p99 in zip(pairs, *by_measure, strict=True)
    ]
    before_facts, after_facts = old.result.environment, new.result.environment
    environment = [
        (name, before_facts.get(name), after_facts.get(name))
        for name in {**before_facts, **after_facts}
        if before_facts.get(name) != after_facts.get(name)
    ]
    return Differences(matches, points, environment, fail_over_pct)


def _measured(side: Side, series: Series, point: Point) -> _Measured:
    return _Measured(series, point, side.latencies.get((series.series, point.workers), ()))


def _throughput(measured: _Measured) -> Estimate:
    point = measured.point
    if not (rate := throughput(point)):
        return Estimate(None)
    if (error := relative_error(point)) is None:
        return Estimate(rate)
    visits = visits_behind_interval(point)
    return Estimate(rate, visits, error * math.sqrt(visits))


def _mean(measured: _Measured) -> Estimate:
    return _latency(measured, measured.point.mean_ms, lambda visit: visit.mean_ms)


def _p99(measured: _Measured) -> Estimate:
    return _latency(measured, measured.point.p99_ms, lambda visit: visit.percentile_ms(0.99))


def _latency(
    measured: _Measured, value_ms: float | None, of_visit: Callable[[Histogram], float | None]
) -> Estimate:
    """A point records no interval for its latency, so that comes from the steps of each visit."""
    if not value_ms or not throughput(measured.point):
        return Estimate(None)
    # The others are moments on the way to another count.
    longest = sorted(measured.visits, key=lambda visit: -visit.count)[: measured.point.visits or 1]
    logarithms = [math.log(ms) for visit in longest if (ms := of_visit(visit))]
    if len(logarithms) < 2:
        return Estimate(value_ms)
    return Estimate(value_ms, len(logarithms), statistics.stdev(logarithms))


def _judge(pair: _Pair, rate: Change, mean: Change, p99: Change, limit_pct: float) -> PointChange:
    old, new = (each.point for each in pair)
    # While workers keep up with a fixed rate, their throughput is that of the arrivals.
    by_latency = has_fixed_rate(pair[0].series) and not old.status == new.status == "overload"
    judged, worse = (mean, 1) if by_latency else (rate, -1)
    verdict = _verdict(old, new, judged, worse)
    too_slow = verdict == "slower" and worse * (judged.change_pct or 0.0) > limit_pct
    return PointChange(
        old_series=pair[0].series.series,
        new_series=pair[1].series.series,
        workers=old.workers,
        old_status=old.status,
        new_status=new.status,
        items_per_s=rate,
        mean_ms=mean,
        p99_ms=p99,
        judged_by="mean_ms" if by_latency else "items_per_s",
        verdict=verdict,
        regression=too_slow or verdict == "broken",
    )


def _verdict(old: Point, new: Point, change: Change, worse: int) -> Verdict:
    if not throughput(new):
        return "broken" if throughput(old) else "failed"
    if not throughput(old):
        return "fixed"
    if change.change_pct is None:
        return "unsure"
    if change.low_pct is None or change.high_pct is None:
        allowance = SETTLED_ALLOWANCE if old.status == new.status == "ok" else NOISY_ALLOWANCE
        if 1 / allowance <= 1 + change.change_pct / 100 <= allowance:
            return "unsure"
    elif change.low_pct <= 0 <= change.high_pct:
        return "same"
    return "slower" if worse * change.change_pct > 0 else "faster"
