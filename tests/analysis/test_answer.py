import math
import random
from statistics import fmean

import pytest

from gpuwatch.analysis.answer import best_workers, rank_series, with_speedups
from gpuwatch.analysis.intervals import interval
from gpuwatch.records.results import Point, Series


def point(workers, rate, **fields):
    return Point(workers=workers, items_per_s=rate, **fields)


def visited(workers, *visits):
    centre = fmean(visits)
    low, high = interval(centre, visits)
    return point(workers, centre, items_per_s_low=low, items_per_s_high=high, visits=len(visits))


def line(number, *points, unit="tokens", **rule):
    return Series(
        series=number, unit=unit, points=points, best_workers=best_workers(points, **rule)
    )


def test_speedup_is_against_the_smallest_count_that_was_measured():
    points = [point(8, 300), point(1, 9, status="failed"), point(2, 100), point(16, None)]
    assert [(p.workers, p.speedup, p.efficiency) for p in with_speedups(points)] == [
        (1, None, None),
        (2, 1, 1),
        (8, 3, 0.75),
        (16, None, None),
    ]


@pytest.mark.parametrize(("rate_at_two", "best"), [(95, 2), (94.9, 4)])
def test_without_intervals_five_percent_decides(rate_at_two, best):
    assert best_workers([point(4, 100), point(1, 50), point(2, rate_at_two), point(8, 99)]) == best


@pytest.mark.parametrize(("status", "best"), [("noisy", 2), ("overload", 1), ("failed", 1)])
def test_only_points_that_worked_are_recommended(status, best):
    assert best_workers([point(1, 100), point(2, 200, status=status)]) == best


@pytest.mark.parametrize(("limit", "best"), [(50, 8), (20, 2), (10, 1), (9, None)])
def test_the_best_is_the_best_of_those_that_meet_the_limit(limit, best):
    rows = [(1, 100, 10), (2, 196, 12), (4, 200, 20), (8, 400, 50)]
    points = [point(workers, rate, p99_ms=p99) for workers, rate, p99 in rows]
    assert best_workers(points, max_p99_ms=limit) == best


@pytest.mark.parametrize(("max_ms", "best"), [(30, 1), (31, None), (None, None)])
def test_without_a_p99_the_slowest_step_must_meet_the_limit(max_ms, best):
    assert best_workers([point(1, 100, max_ms=max_ms)], max_p99_ms=30) == best


def test_under_a_fixed_rate_the_smallest_that_keeps_up_and_meets_the_limit_wins():
    points = [point(1, 60, status="overload"), point(2, 90, p99_ms=80), point(4, 104, p99_ms=20)]
    assert best_workers(points, fixed_rate=True) == 2
    assert best_workers(points, fixed_rate=True, max_p99_ms=30) == 4
    assert best_workers(points[:1], fixed_rate=True) is None


@pytest.mark.parametrize(
    ("one", "two", "best"),
    [
        pytest.param((92, 100, 108), (102, 110, 118), 1, id="a lead within the noise"),
        pytest.param((99, 100, 101), (109, 110, 111), 2, id="the same lead, measured well"),
        pytest.param((99, 100, 101), (100, 100, 190), 1, id="one lucky visit"),
        pytest.param((99, 100, 101), (140, 200, 260), 2, id="double, its own interval wide"),
        pytest.param((50, 100, 150), (198, 200, 202), 2, id="double, the other interval wide"),
        pytest.param((94, 100, 106), (118, 125, 132), 2, id="every visit ahead, ends overlap"),
    ],
)
def test_what_the_intervals_can_tell(one, two, best):
    assert best_workers([visited(1, *one), visited(2, *two)]) == best


def test_one_wild_point_does_not_blur_the_others():
    points = [visited(1, 96, 100, 104), visited(2, 115, 120, 125), visited(4, 112, 117, 122)]
    assert best_workers([*points, visited(8, 10, 60, 110)]) == 2


def test_series_are_compared_at_their_recommended_counts():
    threads = line(1, point(1, 100), point(2, 104))
    processes = line(2, point(1, 100), point(2, 180))
    broken = line(3, point(1, None, status="failed"))
    found = rank_series([threads, broken, processes])
    assert (found.winner, found.winner_workers) == (processes, 2)
    assert (found.runner_up, found.runner_up_workers) == (threads, 1)
    assert (found.by, found.ratio, found.tie) == ("throughput", 1.8, False)
    assert found.not_comparable is None


@pytest.mark.parametrize(
    ("first", "second"),
    [(point(1, 100), point(1, 104)), (visited(1, 92, 100, 108), visited(1, 102, 110, 118))],
)
def test_close_series_tie(first, second):
    assert rank_series([line(1, first), line(2, second)]).tie


def test_series_that_cannot_be_compared_say_why():
    tokens = line(1, point(1, 100))
    assert rank_series([tokens, line(2, point(1, 9), unit="images")]).not_comparable == "units"
    alone = rank_series([tokens, line(2)])
    assert (alone.not_comparable, alone.winner, alone.ratio) == ("no_count", tokens, None)


@pytest.mark.parametrize(
    ("workers", "p99_ms", "verdict"),
    [
        (2, 90, (2, "workers", 2, False)),
        (4, 10, (2, "p99", 2, False)),
        (4, 20.5, (1, "p99", 1.025, True)),
        (4, None, (1, "workers", 1, True)),
    ],
)
def test_under_a_fixed_rate_series_rank_by_workers_then_p99(workers, p99_ms, verdict):
    first = line(1, point(4, 110, p99_ms=20), fixed_rate=True)
    second = line(2, point(workers, 100, p99_ms=p99_ms), fixed_rate=True)
    found = rank_series([first, second], fixed_rate=True)
    assert (found.winner.series, found.by, found.ratio, found.tie) == verdict


COUNTS = (1, 2, 4, 8, 12, 16, 32)
SWEEPS = 1000
# Each second's noise, the most that the machine drifts over a sweep, and the correlation of one
# second's noise with the next's.
MACHINES = {"steady": (0.05, 1, 0), "drifting": (0.05, 1.2, 0.7), "unruly": (0.10, 1.5, 0.8)}


def simulated_sweeps(truth, noise, drift, correlation):
    """Three serpentine passes. A visit takes 3 s, of which the first is warm-up."""
    generator = random.Random(1)
    order = [*COUNTS, *reversed(COUNTS), *COUNTS]
    for _ in range(SWEEPS):
        slope = generator.uniform(-1, 1) * 2 * (drift - 1) / (drift + 1)
        mood = generator.gauss(0, noise)
        visits = {count: [] for count in COUNTS}
        for position, count in enumerate(order):
            level = 1 + slope * (position / (len(order) - 1) - 0.5)
            seconds = []
            for _ in range(3):
                mood = correlation * mood + generator.gauss(
                    0, noise * math.sqrt(1 - correlation**2)
                )
                seconds.append(truth(count) * level * (1 + mood))
            visits[count].append(fmean(seconds[1:]))
        yield [visited(count, *visits[count]) for count in COUNTS]


@pytest.mark.parametrize("machine", MACHINES)
def test_a_flat_noisy_curve_is_covered_and_recommends_one_worker(machine):
    sweeps = list(simulated_sweeps(lambda count: 100, *MACHINES[machine]))
    for at_one_count in zip(*sweeps, strict=True):
        assert fmean(p.items_per_s_low <= 100 <= p.items_per_s_high for p in at_one_count) >= 0.90
    assert fmean(best_workers(points) == 1 for points in sweeps) >= 0.95


@pytest.mark.parametrize("machine", MACHINES)
def test_a_noisy_curve_that_doubles_recommends_two_workers(machine):
    sweeps = simulated_sweeps(lambda count: 100 * min(count, 2), *MACHINES[machine])
    assert fmean(best_workers(points) == 2 for points in sweeps) >= 0.95
