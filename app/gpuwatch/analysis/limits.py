"""Names what stops a series from scaling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from gpuwatch.analysis import verdicts
from gpuwatch.analysis.added_time import Growth, Observed
from gpuwatch.analysis.answer import has_fixed_rate, throughput
from gpuwatch.analysis.causes import find_cause
from gpuwatch.records.evidence import Evidence
from gpuwatch.records.results import Limit, Point, Series

# Added workers still pay while they bring at least half of what they ideally would.
_WORTHWHILE_GAIN = 0.5
# Between closer counts than this, the ideal gain is no larger than the noise.
_SMALLEST_RATIO = 1.25


def name_limit(series: Series, evidence: Mapping[int, Evidence]) -> Limit:
    """The limit of `series`, from the evidence of its points by worker count."""
    limit = verdicts.in_own_terms(series, _from_measured_points(series, evidence))
    largest = max((point.workers for point in series.points if throughput(point)), default=0)
    failed = [each for each in series.points if each.status == "failed" and each.workers > largest]
    if failed and limit.kind in ("none", "unknown"):
        return verdicts.before_failure(series, limit, min(failed, key=lambda each: each.workers))
    return limit


def _from_measured_points(series: Series, evidence: Mapping[int, Evidence]) -> Limit:
    points = [point for point in series.points if point.status != "failed" and point.items_per_s]
    points.sort(key=lambda point: point.workers)
    if series.load == "serial":
        return verdicts.taking_turns()
    if points and has_fixed_rate(series):
        if points[-1].status != "overload":
            first = next(point for point in points if point.status != "overload")
            return verdicts.keeping_up(series, first)
        # Workers that are behind never wait for an arrival, so they behave as in a loop.
        points = [point for point in points if point.status == "overload"]
    if len(points) < 2:
        return verdicts.too_few_counts()
    if _reference(points, points[-1]) is None:
        return verdicts.counts_too_close(points[0], points[-1])

    observed = {
        point.workers: seen
        for point in points
        if (seen := _observe(point, evidence.get(point.workers)))
    }
    flat: list[Point] = []
    for point in reversed(points):
        reference = _reference(points, point)
        if reference is None:
            break
        if _scales(reference, point, observed):
            if not flat:
                return verdicts.still_scaling(series, reference, point, observed.get(point.workers))
            break
        flat.insert(0, point)

    base = next(iter(observed.values()), None)
    growths = [
        Growth(base, observed[point.workers])
        for point in flat
        if base and point.workers in observed and point.workers >= _SMALLEST_RATIO * base.workers
    ]
    return _judge(series, growths) if growths else verdicts.not_observed()


def _observe(point: Point, evidence: Evidence | None) -> Observed | None:
    if evidence is None or evidence.seconds <= 0 or not point.items_per_s:
        return None
    split = evidence.threads.split(evidence.device_wait_s)
    return Observed(point, point.items_per_s, evidence, split) if split else None


def _reference(points: Sequence[Point], point: Point) -> Point | None:
    """The nearest smaller count that is far enough from `point` to compare with."""
    smaller = [each for each in points if each.workers * _SMALLEST_RATIO <= point.workers]
    return smaller[-1] if smaller else None


def _scales(before: Point, after: Point, observed: Mapping[int, Observed]) -> bool:
    ideal = after.workers / before.workers
    speedup = (after.items_per_s or 0.0) / (before.items_per_s or 1.0)
    if before.workers in observed and after.workers in observed:
        # A machine that sped up between the points can fake a gain, but cannot hide the queues.
        grown = Growth(observed[before.workers], observed[after.workers]).grown()
        speedup = min(speedup, ideal * (1 - grown["gil"] - grown["lock"] - grown["core"]))
    return speedup - 1 >= _WORTHWHILE_GAIN * (ideal - 1)


def _judge(series: Series, growths: Sequence[Growth]) -> Limit:
    """The count nearest the knee decides, since far past it everything queues for cores as well.

    Among other programs everything queues for cores from the start, so those counts come last, and
    the largest of them decides: it shows the workload's own queues best.
    """
    quiet = [growth for growth in growths if not growth.top.crowded]
    crowded = [growth for growth in growths if growth.top.crowded]
    for group in (quiet, crowded[-1:]):
        limits = [find_cause(series, growth) for growth in group]
        if named := [limit for limit in limits if limit.kind != "unknown"]:
            # The largest count that agrees has the clearest figures.
            return [limit for limit in named if limit.kind == named[0].kind][-1]
    return find_cause(series, (quiet or crowded)[-1])
