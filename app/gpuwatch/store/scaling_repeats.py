"""One point for each count, from a table that may measure a count more than once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import mean
from typing import Any

from gpuwatch.analysis.intervals import interval
from gpuwatch.records.results import Point

_AVERAGED = ("steps_per_s", "items_per_s", "mean_ms", "p50_ms", "p90_ms", "p99_ms")
# Two rows give an interval of 12.7 standard errors each way, which would tie almost anything.
_FEWEST_FOR_INTERVAL = 3


def merge_repeats(points: Iterable[Point], notes: list[str]) -> tuple[Point, ...]:
    """The points in rising count, with those of the same count averaged."""
    by_count: dict[int, list[Point]] = defaultdict(list)
    for point in points:
        by_count[point.workers].append(point)
    if any(len(set(repeats)) > 1 for repeats in by_count.values()):
        notes.append("Averaged the rows that have the same worker count.")
    return tuple(_merged(by_count[count]) for count in sorted(by_count))


def _merged(repeats: Sequence[Point]) -> Point:
    repeats = [point for point in repeats if point.status != "failed"] or repeats
    if len(set(repeats)) == 1:  # a copied row is no second measurement
        return repeats[0]
    averages: dict[str, Any] = {
        field: mean(values) for field in _AVERAGED if (values := _known(repeats, field))
    }
    rates = _known(repeats, "items_per_s")
    has_spread = len(rates) >= _FEWEST_FOR_INTERVAL and len(set(rates)) > 1
    bounds = interval(averages["items_per_s"], rates) if has_spread else None
    return replace(
        repeats[0],
        **averages,
        max_ms=max(_known(repeats, "max_ms"), default=None),
        items_per_s_low=bounds[0] if bounds else None,
        items_per_s_high=bounds[1] if bounds else None,
        visits=len(rates) if bounds else None,
    )


def _known(points: Iterable[Point], field: str) -> list[float]:
    return [value for point in points if (value := getattr(point, field)) is not None]
