"""Round tick values that fall exactly on rows and columns."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from gpuwatch.figures import figure

_ROUND_STEPS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)
_PLAIN_STEPS = (1, 2, 2.5, 5, 10)
_LINEAR_UP_TO = 32
_EVERY_COUNT_UP_TO = 16


@dataclass(frozen=True)
class XAxis:
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]  # the first ones win where labels would touch
    logarithmic: bool = False

    def share(self, x: float) -> float:
        if self.logarithmic:
            return math.log(x / self.low) / math.log(self.high / self.low) if x > 0 else math.nan
        return (x - self.low) / (self.high - self.low)

    def value(self, share: float) -> float:
        if self.logarithmic:
            return float(self.low * (self.high / self.low) ** share)
        return self.low + share * (self.high - self.low)


def workers_axis(counts: Iterable[int]) -> XAxis:
    """From 1 to a power of two, so that it stays put while workers are added one by one."""
    measured = sorted(set(counts))
    high = max(4, 1 << (max(measured, default=1) - 1).bit_length())
    powers = [1 << power for power in range(high.bit_length())]
    logarithmic = high > _LINEAR_UP_TO
    step = 2 if high > _EVERY_COUNT_UP_TO else 1
    between = measured if logarithmic else range(step, high + 1, step)
    ticks = dict.fromkeys([1, *reversed(powers), *between])
    return XAxis(1, high, tuple((count, str(count)) for count in ticks), logarithmic)


def seconds_axis(span_s: int) -> XAxis:
    ticks = ((-ago, f"-{ago}s") for ago in range(span_s, 0, -span_s // 4))
    return XAxis(-span_s, 0, ((0, "now"), *ticks))


def value_axis(needed: float, rows: int) -> tuple[float, dict[int, str]]:
    """The value of the top row, which is at least `needed`, and labels by row from the bottom."""
    needed = needed if 1e-30 < needed < 1e30 else 1.0
    last = max(1, rows - 1)
    closest, farthest = min(last, max(2, last // 7)), max(4, last // 3)
    options = []
    for rows_apart in range(closest, last + 1):
        least_step = needed * rows_apart / last
        power = 10 ** math.floor(math.log10(least_step))
        for round_step in _ROUND_STEPS:
            if (step := round_step * power) >= least_step * (1 - 1e-9):
                top = step * last / rows_apart
                # Wasted height costs, as do less round values and sparse labels.
                odd = 1.0 if round_step in _PLAIN_STEPS else 1.12
                sparse = 1 + 0.15 * max(0.0, rows_apart / farthest - 1)
                options.append((top * odd * sparse, -rows_apart, top, step))
    _, negated, top, step = min(options)
    return top, {row: _short(step * row / -negated) for row in range(0, rows, -negated)}


def _short(value: float) -> str:
    text = figure(value)
    digits = text.rstrip("kMGTPE")
    trimmed = digits.rstrip("0").rstrip(".") if "." in digits and "e" not in digits else digits
    return trimmed + text[len(digits) :]
