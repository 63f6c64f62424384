"""How far a point's throughput can be trusted, judged by the spread between its visits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist

from gpuwatch.records.results import Point

_USUAL_VISITS = 3  # for a table that has intervals but no count of visits
_UPPER_QUANTILE = 0.975  # of a two-sided 95% interval


def interval(centre: float, visits: Sequence[float]) -> tuple[float, float] | None:
    """The 95% interval around `centre`, given each visit's throughput. None for one visit.

    Steps within a visit share the machine's mood, so only whole visits count as samples.
    """
    count = len(visits)
    if count < 2:
        return None
    spread = math.dist(visits, [math.fsum(visits) / count] * count) / math.sqrt(count - 1)
    half_width = student_t(_UPPER_QUANTILE, count - 1) * spread / math.sqrt(count)
    return max(0.0, centre - half_width), centre + half_width


def relative_error(point: Point) -> float | None:
    """The standard error behind its interval, as a share of its throughput."""
    if not point.items_per_s or point.items_per_s_high is None:
        return None
    reach = point.items_per_s_high / point.items_per_s - 1  # the low end may be cut off at 0
    return reach / student_t(_UPPER_QUANTILE, visits_behind_interval(point) - 1)


def visits_behind_interval(point: Point) -> int:
    return max(2, point.visits or _USUAL_VISITS)


def student_t(probability: float, freedom: int) -> float:
    """A quantile of Student's t, without the second that importing scipy takes.

    Exact for 1 and 2 degrees of freedom; above that, Abramowitz and Stegun's series 26.7.5.
    """
    if freedom == 1:
        return math.tan(math.pi * (probability - 0.5))
    if freedom == 2:
        return (2 * probability - 1) / math.sqrt(2 * probability * (1 - probability))
    z = NormalDist().inv_cdf(probability)
    corrections = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + math.fsum(term / freedom**power for power, term in enumerate(corrections, 1))
