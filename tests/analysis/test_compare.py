import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from gpuwatch.analysis.compare import Side, compare
from gpuwatch.analysis.matching import match_series
from gpuwatch.analysis.stays import Stays
from gpuwatch.records.results import Result
from tests.support.recordings import failed, line_of, point_of, steady, visit


def side(*series, visits=()):
    stays = Stays()
    for at, (workers, step_ms) in enumerate(visits):
        for event in visit(at, 1, workers, step_ms):
            stays.take(event)
    return Side(Result(series=series), stays.latencies())


def judged(old, new, fail_over_pct=5):
    found = compare(side(line_of(*old)), side(line_of(*new)), fail_over_pct)
    return [(point.verdict, point.regression) for point in found.points]


def test_one_points_interval_is_that_of_a_t_test():
    old, new = np.array([100, 102, 99, 101]), np.array([90, 91, 88.5, 92])
    (point,) = compare(side(line_of(point_of(1, *old))), side(line_of(point_of(1, *new)))).points
    low, high = 100 * np.expm1(stats.ttest_ind(np.log(new), np.log(old)).confidence_interval())
    assert point.items_per_s.change_pct == pytest.approx(100 * (new.mean() / old.mean() - 1))
    assert point.items_per_s.low_pct == pytest.approx(low, abs=0.03)
    assert point.items_per_s.high_pct == pytest.approx(high, abs=0.03)


@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        (steady(1, 100), steady(1, 90), ("slower", True)),
        (steady(1, 100), steady(1, 96), ("slower", False)),
        (steady(1, 100), steady(1, 99), ("same", False)),
        (steady(1, 100), steady(1, 120), ("faster", False)),
        (point_of(1, 80, 100, 120), point_of(1, 70, 90, 110), ("same", False)),
        (steady(1, 100), point_of(1, 85), ("slower", True)),
        (point_of(1, 100), point_of(1, 80), ("unsure", False)),
        (point_of(1, 100), point_of(1, 70), ("slower", True)),
        (point_of(1, 100), point_of(1, 70, status="noisy"), ("unsure", False)),
        (point_of(1, 100), point_of(1, 40, status="noisy"), ("slower", True)),
        (steady(1, 100), failed(1), ("broken", True)),
        (steady(1, 100), replace(steady(1, 100), status="failed"), ("broken", True)),
        (failed(1), steady(1, 100), ("fixed", False)),
        (failed(1), failed(1), ("failed", False)),
    ],
)
def test_a_regression_is_beyond_both_the_threshold_and_the_noise(old, new, outcome):
    assert judged([old], [new]) == [outcome]


def test_a_single_visit_takes_its_noise_from_the_other_points():
    def outcome(other):
        others = [other(count) for count in (2, 3, 4)]
        return judged([point_of(1, 100), *others], [point_of(1, 88), *others])[0]

    assert outcome(lambda count: steady(count, 200)) == ("slower", True)
    assert outcome(lambda count: point_of(count, 170, 200, 230)) == ("same", False)


def test_under_a_fixed_rate_latency_is_judged_by_its_own_spread():
    def at_rate(*means_ms, rate=50):
        point = steady(1, rate, mean_ms=float(np.mean(means_ms)))
        elsewhere = [each for ms in means_ms for each in ((1, ms), (2, 99))]
        return side(line_of(point, load="rate=50"), visits=elsewhere)

    def outcome(new):
        (point,) = compare(at_rate(10, 10.1, 9.9), new, 5).points
        return point.judged_by, point.regression

    assert outcome(at_rate(10, 10.1, 9.9, rate=44)) == ("mean_ms", False)  # fewer happened to come
    assert outcome(at_rate(12, 12.1, 11.9)) == ("mean_ms", True)
    assert outcome(at_rate(8, 12, 16)) == ("mean_ms", False)
    assert outcome(at_rate(8, 8.1, 7.9)) == ("mean_ms", False)


def test_two_overloaded_points_are_judged_by_throughput():
    old, new = (line_of(steady(1, each, status="overload"), load="rate=500") for each in (99, 80))
    (point,) = compare(side(old), side(new), 5).points
    assert (point.judged_by, point.regression) == ("items_per_s", True)


def alarm_rate(points, visits, unevenness, speed=1.0, trials=200):
    """Visits differ by 3%, times a factor for each point. No threshold shields the noise."""
    chance, alarms = np.random.default_rng(0), 0
    for _ in range(trials):
        noise = 0.03 * chance.lognormal(0, unevenness, points)
        old, new = (
            [point_of(n, *chance.lognormal(math.log(x), s, visits)) for n, s in enumerate(noise, 1)]
            for x in (100, 100 * speed)
        )
        alarms += any(regression for _, regression in judged(old, new, 0))
    return alarms / trials


@pytest.mark.parametrize(
    ("points", "visits", "unevenness"), [(1, 2, 0), (1, 3, 0), (4, 3, 0.7), (14, 3, 0.7)]
)
def test_equal_sessions_seldom_raise_an_alarm_however_many_points(points, visits, unevenness):
    rate = alarm_rate(points, visits, unevenness)
    print(f"{points} points of {visits} visits: {rate:.1%} false alarms")
    assert rate <= 0.05


def test_a_loss_of_15_percent_is_nearly_always_found():
    rate = alarm_rate(4, 3, 0.7, speed=0.85)
    print(f"found in {rate:.1%}")
    assert rate >= 0.93


def matched(old, new):
    numbered = (
        [line_of(steady(1, 9), number=n, **s) for n, s in enumerate(e, 1)] for e in (old, new)
    )
    return [(a.series, b.series) for a, b in match_series(*numbered).pairs]


def test_series_match_by_their_settings_in_any_order():
    kinds = [
        {}, {"mode": "process"}, {"mode": "process", "share_weights": True}, {"background": "adam"},
        {"python": "3.14.0t"}, {"params": {"batch": 8}}, {"params": {"batch": math.nan}},
    ]  # fmt: skip
    assert matched(kinds, kinds[::-1]) == [(n, 8 - n) for n in range(1, 8)]


@pytest.mark.parametrize(
    "new",
    [
        {"python": "3.13.1"},
        {"device": "cuda:0"},
        {"workload": "../main/serve.py:reply"},
        {"params": {"batch": 8, "added": True}},
        {"params": {"batch": "8"}, "unit": None, "python": None, "points": (failed(1),)},
    ],
)
def test_the_same_experiment_matches_in_other_surroundings(new):
    same = {"params": {"batch": 8}}
    assert matched([same], [same | new]) == [(1, 1)]


@pytest.mark.parametrize(
    "new",
    [{"params": {"batch": 1}}, {"mode": "rank"}, {"load": "rate=5"}, {"unit": "images"},
     {"workload": "serve.py:other"}, {"intra_op": 2}],
)  # fmt: skip
def test_another_experiment_does_not_match(new):
    same = {"params": {"batch": 8}}
    assert matched([same], [same | new]) == []


def test_no_match_is_guessed_among_several():
    assert matched([{"python": "3.11"}], [{"python": "3.12"}, {"python": "3.13"}]) == []
