"""Whether steps of known length were timed rightly, on a machine that may be busy.

Load can make a step end late, but never early, and never every time. So it is the closest step
that tells of lateness, and the usual one that tells of a step cut short.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

LEAST_STEPS = 8
_MOST_SHORT = 0.02
_MOST_LONG = 0.05


@dataclass(frozen=True)
class Timing:
    verdict: Literal["right", "short", "long"]
    known_ms: float
    timed_ms: float


def judge_timing(pairs: Sequence[tuple[float, float]]) -> Timing | None:
    """From each step's known and timed length. None for too few steps."""
    by_ratio = sorted((pair for pair in pairs if pair[0] > 0), key=lambda pair: pair[1] / pair[0])
    if len(by_ratio) < LEAST_STEPS:
        return None
    ratios = [timed / known for known, timed in by_ratio]
    if median(ratios) < 1 - _MOST_SHORT:
        return Timing("short", *by_ratio[(len(by_ratio) - 1) // 2])
    known, timed = min(by_ratio, key=lambda pair: abs(pair[1] / pair[0] - 1))
    return Timing("right" if abs(timed / known - 1) <= _MOST_LONG else "long", known, timed)
