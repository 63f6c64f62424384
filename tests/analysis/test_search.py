import random
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuwatch.analysis.answer import best_workers
from gpuwatch.analysis.search import next_count
from gpuwatch.records.results import Point


def search(measure, *, ceiling=256, max_p99_ms=None, fixed_rate=False):
    rules = {"ceiling": ceiling, "max_p99_ms": max_p99_ms, "fixed_rate": fixed_rate}
    points = []
    while (count := next_count(points, **rules)) is not None:
        assert 1 <= count <= ceiling
        assert all(count != p.workers for p in points)
        assert all(count < p.workers for p in points if p.status == "failed")
        points.append(measure(count))
    return points


def counts(points):
    return [point.workers for point in points]


def saturating(knee, disturbance=lambda count: 1):
    """A 10 ms step that `knee` workers can run at once."""
    return lambda count: Point(
        workers=count,
        items_per_s=100 * min(count, knee) * disturbance(count),
        p99_ms=10 * max(1, count / knee),
    )


def serving(rate, capacity):
    """Arrivals at `rate`, with a queue that grows as the workers near their capacity."""

    def measure(count):
        if (most := capacity(count)) <= rate:
            return Point(workers=count, status="overload", items_per_s=most, p99_ms=5000)
        return Point(workers=count, items_per_s=rate, p99_ms=10 / (1 - rate / most))

    return measure


def test_saturation_at_sixteen_takes_seven_points():
    assert counts(search(saturating(16))) == [1, 2, 4, 8, 16, 32, 24]


@pytest.mark.parametrize("knee", [1, 2, 3, 5, 6, 7, 9, 12, 16, 20, 24, 48, 100])
def test_the_knee_is_found_with_enough_points_to_fit(knee):
    points = search(saturating(knee))
    assert best_workers(points) == pytest.approx(knee, rel=0.05)
    assert len(points) >= 4
    assert max(counts(points)) <= 4 * knee


@pytest.mark.parametrize("knee", [6, 12, 16])
def test_a_few_percent_of_noise_neither_hides_the_knee_nor_costs_many_points(knee):
    generator = random.Random(1)
    noisy = saturating(knee, lambda count: generator.gauss(1, 0.02))
    searches = [counts(search(noisy)) for _ in range(300)]
    assert fmean(any(0.95 * knee <= n <= 1.1 * knee for n in found) for found in searches) >= 0.98
    assert fmean(len(found) <= 9 for found in searches) >= 0.98


@pytest.mark.parametrize("unlucky", [2, 4, 8, 16])
def test_one_slow_visit_does_not_end_the_climb(unlucky):
    points = search(saturating(32, lambda count: 0.45 if count == unlucky else 1))
    assert best_workers(points) == 32


def test_a_peak_between_two_doublings_is_found():
    points = search(lambda n: Point(workers=n, items_per_s=n if n <= 12 else 96 / n))
    assert best_workers(points) == 12


def test_the_latency_boundary_is_bisected():
    points = search(lambda n: Point(workers=n, items_per_s=n, p99_ms=n), max_p99_ms=11.5)
    assert best_workers(points, max_p99_ms=11.5) == 11
    assert max(counts(points)) == 32


def test_a_limit_that_nothing_meets_ends_the_search_early():
    assert counts(search(saturating(64), max_p99_ms=1)) == [1, 2, 3, 4]


def test_a_curve_that_still_rises_ends_at_the_ceiling():
    assert counts(search(saturating(64), ceiling=20)) == [1, 2, 4, 8, 16, 20]


@pytest.mark.parametrize(("fails_from", "tried"), [(1, [1]), (13, [1, 2, 4, 8, 16, 12, 14])])
def test_a_failure_is_approached_by_halves(fails_from, tried):
    def measure(count):
        return (
            saturating(64)(count) if count < fails_from else Point(workers=count, status="failed")
        )

    assert counts(search(measure)) == tried


@pytest.mark.parametrize(("limit", "best"), [(None, 11), (21, 21), (14, 37)])
def test_under_a_fixed_rate_the_smallest_sufficient_count_is_found(limit, best):
    rules = {"max_p99_ms": limit, "fixed_rate": True}
    assert best_workers(search(serving(1055, lambda n: 100 * n), **rules), **rules) == best


@pytest.mark.parametrize(("rate", "limit"), [(1000, None), (300, 15)])
def test_under_a_fixed_rate_the_search_gives_up_when_workers_stop_helping(rate, limit):
    points = search(serving(rate, lambda n: 100 * min(n, 4)), max_p99_ms=limit, fixed_rate=True)
    assert counts(points) == [1, 2, 4, 8, 6]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.data(), st.integers(0, 1024), st.none() | st.just(50), st.booleans())
def test_any_measurements_end_the_search(data, ceiling, limit, fixed_rate):
    def measure(count):
        per_worker = data.draw(st.floats(0, 100) | st.none())
        return Point(
            workers=count,
            status=data.draw(st.sampled_from(["ok"] * 5 + ["noisy", "overload", "failed"])),
            items_per_s=per_worker and per_worker * count,
            p99_ms=data.draw(st.floats(0, 100) | st.none()),
        )

    assert len(search(measure, ceiling=ceiling, max_p99_ms=limit, fixed_rate=fixed_rate)) <= 60
