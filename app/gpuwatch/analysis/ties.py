"""When a slower point is as good as the fastest, as far as the measurements can tell."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median

from gpuwatch.analysis.intervals import relative_error, student_t, visits_behind_interval
from gpuwatch.records.results import Point

CLOSE = 0.05  # this near to the best is a tie, whatever the intervals say
CLEAR_LEAD = 1.5  # this many times faster is never a tie, however wide an interval is

_FALSE_LEAD_CHANCE = 0.05
# The median of standard errors from three visits each is √ln 2 of the true one.
_MEDIAN_SHORTFALL = math.sqrt(math.log(2))


def is_tie(slower: Point, fastest: Point, among: Sequence[Point]) -> bool:
    """Whether `slower` is within 5% of `fastest`, or the intervals cannot tell them apart.

    Overlap alone would tie too much: three visits give intervals of 4.3 standard errors each way,
    mostly because they say little about the noise. All the points, `among`, say more about it.
    """
    slow, fast = slower.items_per_s or 0.0, fastest.items_per_s or 0.0
    if slow >= fast * (1 - CLOSE) or math.isclose(slow, fast * (1 - CLOSE)):
        return True
    if fast >= slow * CLEAR_LEAD or not _overlap(slower, fastest):
        return False
    return math.log(fast / slow) <= _lead_that_noise_explains(slower, fastest, among)


def _overlap(slower: Point, fastest: Point) -> bool:
    high = slower.items_per_s if slower.items_per_s_high is None else slower.items_per_s_high
    low = fastest.items_per_s if fastest.items_per_s_low is None else fastest.items_per_s_low
    return high is not None and low is not None and high >= low


def _lead_that_noise_explains(slower: Point, fastest: Point, among: Sequence[Point]) -> float:
    """The largest relative lead that the luckiest of several equal points would plausibly have."""
    errors = [(error, point) for point in among if (error := relative_error(point)) is not None]
    if not errors:
        return 0.0
    # Three visits can agree by luck, so no point is taken as steadier than the typical one.
    typical = median(error for error, _ in errors) / _MEDIAN_SHORTFALL
    pair = (max(relative_error(point) or 0.0, typical) for point in (slower, fastest))
    freedom = sum(visits_behind_interval(point) - 1 for _, point in errors)
    rivals = max(1, len(among) - 1)
    return student_t(1 - _FALSE_LEAD_CHANCE / rivals, freedom) * math.hypot(*pair)
