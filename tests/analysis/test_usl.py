import numpy as np
import pytest
from scipy.optimize import least_squares

from gpuwatch.analysis.usl import fit_usl, usl_throughput
from gpuwatch.records.results import Usl

SDM91_USERS = [1, 18, 36, 72, 108, 144, 216]
SDM91_THROUGHPUTS = [64.9, 995.9, 1652.4, 1853.2, 1828.9, 1775.0, 1702.2]
COUNTS = [1, 2, 4, 8, 16]


def coefficients(usl):
    return usl.rate, usl.contention, usl.coherency


@pytest.mark.parametrize("scale", [1e-6, 1, 1e10])
def test_sdm91_gives_the_published_coefficients_at_any_scale(scale):
    usl = fit_usl(SDM91_USERS, [value * scale for value in SDM91_THROUGHPUTS])
    assert coefficients(usl) == pytest.approx((89.9952 * scale, 0.0277285, 0.0001044), rel=1e-3)


def test_the_curve_follows_the_law():
    assert usl_throughput(Usl(rate=100, contention=0.1, coherency=0.01), 5) == pytest.approx(312.5)


@pytest.mark.parametrize(
    ("contention", "coherency"),
    [(0, 0), (1, 0), (0.2, 0), (0.05, 0.02), (1.8, 0.1)],
    ids=["linear", "flat", "amdahl", "peaked", "falling"],
)
def test_an_exact_curve_gives_back_its_coefficients(contention, coherency):
    truth = Usl(rate=50, contention=contention, coherency=coherency)
    usl = fit_usl(COUNTS, [usl_throughput(truth, count) for count in COUNTS])
    assert coefficients(usl) == pytest.approx(coefficients(truth), abs=1e-7)


def test_a_superlinear_curve_gets_the_best_straight_line():
    rates = [count**1.3 for count in COUNTS]
    slope = np.dot(COUNTS, rates) / np.dot(COUNTS, COUNTS)
    assert coefficients(fit_usl(COUNTS, rates)) == pytest.approx((slope, 0, 0))


def test_a_curve_that_falls_from_a_first_count_above_one_stays_finite():
    counts, rates = [8, 16, 32, 64], [100, 70, 60, 55]
    usl = fit_usl(counts, rates)
    assert [usl_throughput(usl, count) for count in counts] == pytest.approx(rates, rel=0.25)


@pytest.mark.parametrize(
    ("counts", "rates"), [([], []), ([1, 2, 4, 4], [1, 2, 3, 3]), ([1, 2, 3, 4], [0, 0, 0, 0])]
)
def test_too_little_gives_no_fit(counts, rates):
    assert fit_usl(counts, rates) is None


def test_noisy_curves_are_fitted_as_closely_as_scipy_fits_them():
    random = np.random.default_rng(1)
    counts = np.array([1, 2, 4, 8, 16, 32])

    def residuals(values, rates):
        usl = Usl(rate=values[0], contention=values[1], coherency=values[2])
        return usl_throughput(usl, counts) - rates

    for _ in range(40):
        truth = (10, 10 ** random.uniform(-3, 0.3), 10 ** random.uniform(-5, -1))
        rates = residuals(truth, 0) * random.lognormal(0, 0.2, len(counts))
        reference = least_squares(residuals, truth, bounds=(0, np.inf), args=(rates,))
        ours = residuals(coefficients(fit_usl(list(counts), list(rates))), rates)
        assert ours @ ours <= 2 * reference.cost * (1 + 1e-6)
