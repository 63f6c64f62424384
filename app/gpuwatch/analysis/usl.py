"""The Universal Scalability Law, X(N) = λN / (1 + σ(N−1) + κN(N−1)), fitted by least squares.

Divided through by λ it reads X = 1 / (a/N + b(N−1)/N + c(N−1)), with a = 1/λ, b = σ/λ and c = κ/λ.
That denominator is linear in a, b and c, so a few Gauss-Newton steps find them without scipy.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING

from gpuwatch.records.results import Usl

if TYPE_CHECKING:
    import numpy as np

    Array = np.typing.NDArray[np.float64]

FEWEST_COUNTS = 4  # three coefficients would pass through any three points

# A curve that falls from a first count above 1 can fit best at a = 0, where λ is infinite.
_LOWER_BOUNDS = (1e-6, 0.0, 0.0)
_MOST_STEPS = 100
_STEP_FRACTIONS = tuple(0.5**halvings for halvings in range(20))
_SETTLED = 1e-12


def usl_throughput(usl: Usl, workers: float) -> float:
    """The fitted curve at a count. It describes the measured range, and nothing beyond."""
    others = workers - 1
    return usl.rate * workers / (1 + usl.contention * others + usl.coherency * workers * others)


def fit_usl(counts: Sequence[float], throughputs: Sequence[float]) -> Usl | None:
    """The unweighted least-squares fit with σ, κ ≥ 0. None below four distinct counts."""
    if len(set(counts)) < FEWEST_COUNTS or max(throughputs) <= 0:
        return None
    import numpy as np  # a tenth of a second that the first frame need not wait for

    workers = np.asarray(counts, dtype=float)
    peak = max(throughputs)
    measured = np.asarray(throughputs, dtype=float) / peak
    terms = np.column_stack([1 / workers, (workers - 1) / workers, workers - 1])
    term_scales = terms.max(axis=0)
    terms /= term_scales

    # Jagged data can have two minima, so start both from the data and from a level line.
    starts = (np.maximum(measured, 1e-3), np.full_like(measured, measured.mean()))
    fits = [_descend(terms, measured, start) for start in starts]
    a, b, c = min(fits, key=lambda fit: _misfit(terms, measured, fit)) / term_scales
    return Usl(rate=float(peak / a), contention=float(b / a), coherency=float(c / a))


def _misfit(terms: Array, measured: Array, coefficients: Array) -> float:
    return float(((1 / (terms @ coefficients) - measured) ** 2).sum())


def _descend(terms: Array, measured: Array, curve: Array) -> Array:
    """Gauss-Newton from a guess at the curve, halving any step that would fit worse."""
    coefficients = _linearised_fit(terms, measured, curve)
    misfit = _misfit(terms, measured, coefficients)
    for _ in range(_MOST_STEPS):
        step = _linearised_fit(terms, measured, 1 / (terms @ coefficients)) - coefficients
        for fraction in _STEP_FRACTIONS:
            trial = coefficients + fraction * step
            if (trial_misfit := _misfit(terms, measured, trial)) < misfit * (1 - _SETTLED):
                coefficients, misfit = trial, trial_misfit
                break
        else:
            break
    return coefficients


def _linearised_fit(terms: Array, measured: Array, curve: Array) -> Array:
    """The best coefficients within their bounds, taking 1/d as 2·curve − curve²·d near `curve`."""
    import numpy as np

    lowest = np.array(_LOWER_BOUNDS)
    matrix = terms * curve[:, None] ** 2
    target = 2 * curve - measured - matrix @ lowest
    # With three unknowns it is simplest to try every choice of those that leave their bound.
    excesses = [np.zeros(3)]
    for size in (1, 2, 3):
        for free in map(list, combinations(range(3), size)):
            excess = np.zeros(3)
            excess[free] = np.linalg.lstsq(matrix[:, free], target, rcond=None)[0]
            if (excess >= 0).all():
                excesses.append(excess)
    best: Array = lowest + min(excesses, key=lambda x: float(((matrix @ x - target) ** 2).sum()))
    return best
