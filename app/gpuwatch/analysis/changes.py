"""How much one figure changed between two sessions, and how much of that noise could explain.

Everything is relative, in logarithms, so that slow and fast points say the same about the noise.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from gpuwatch.analysis.intervals import student_t

_FALSE_ALARM_CHANCE = 0.05  # that any interval among a measure's misses the truth
# Points differ in their noise, so the others never count for more than this many visits.
_MOST_BORROWED_FREEDOM = 4


@dataclass(frozen=True)
class Estimate:
    value: float | None
    visits: int = 1
    spread: float | None = None  # the standard deviation between visits, as a share of the value


@dataclass(frozen=True)
class Change:
    """The interval is None where nothing tells the noise."""

    old: float | None
    new: float | None
    change_pct: float | None = None
    low_pct: float | None = None
    high_pct: float | None = None


def changes(pairs: Sequence[tuple[Estimate, Estimate]]) -> list[Change]:
    """With intervals that all hold together 95% of the time, however many pairs there are."""
    comparable = [pair for pair in pairs if pair[0].value and pair[1].value]
    with_spread = [each for pair in comparable for each in pair if _freedom(each)]
    typical = median(map(_typical_variance, with_spread)) if with_spread else None
    all_freedom = sum(map(_freedom, with_spread))
    quantile = 1 - _FALSE_ALARM_CHANCE / 2 / max(1, len(comparable))

    def change(old: Estimate, new: Estimate) -> Change:
        if not (old.value and new.value):
            return Change(old.value, new.value)
        centre = math.log(new.value / old.value)
        if typical is None:
            return Change(old.value, new.value, _as_pct(centre))
        own = _freedom(old) + _freedom(new)
        borrowed = min(all_freedom - own, _MOST_BORROWED_FREEDOM)
        squares = sum(_freedom(each) * (each.spread or 0.0) ** 2 for each in (old, new))
        # A few visits can agree by luck, so a point is never taken as steadier than the typical.
        variance = max(squares / own if own else 0.0, typical if borrowed else 0.0)
        error = math.sqrt(variance * (1 / old.visits + 1 / new.visits))
        reach = student_t(quantile, own + borrowed) * error
        return Change(old.value, new.value, *map(_as_pct, (centre, centre - reach, centre + reach)))

    return [change(*pair) for pair in pairs]


def _freedom(estimate: Estimate) -> int:
    return 0 if estimate.spread is None else estimate.visits - 1


def _typical_variance(estimate: Estimate) -> float:
    """Scaled so that the median of many is right: most small samples understate a variance."""
    median_of_chi_square = (1 - 2 / (9 * _freedom(estimate))) ** 3
    return (estimate.spread or 0.0) ** 2 / median_of_chi_square


def _as_pct(logarithm: float) -> float:
    return 100 * math.expm1(min(logarithm, 50))
