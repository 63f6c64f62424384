"""Visits on simulated steps, whose true throughput and percentiles are known exactly."""

import itertools

import numpy as np
import pytest

from gpuwatch.analysis.histogram import Histogram
from gpuwatch.analysis.tally import Tally
from gpuwatch.analysis.visit import Visit
from gpuwatch.analysis.windows import Window
from gpuwatch.records.steps import Steps

TICK_NS = 100_000_000


def timeline(durations_s, offset_s=0.0, seconds=120):
    """Starts and ends of back-to-back steps."""
    edges = [-offset_s]
    for duration_s in durations_s:
        edges.append(edges[-1] + duration_s)
        if edges[-1] > seconds:
            break
    edges_ns = np.round(np.array(edges) * 1e9).astype(np.int64)
    return edges_ns[:-1], edges_ns[1:]


def measure(timelines, step_s, **options):
    """Feed a visit as the engine does, until it has enough."""
    visit = Visit(0, **options)
    for now_ns in range(TICK_NS, 100 * 10**9, TICK_NS):
        running_since = []
        for worker, (starts, ends) in enumerate(timelines):
            (new,) = np.nonzero((ends > now_ns - TICK_NS) & (ends <= now_ns))
            if len(new):
                ones = np.ones(len(new))
                visit.add(worker, Steps(len(new), new, starts[new], ends[new], 3 * ones, ones > 0))
            running_since.append(starts[np.searchsorted(ends, now_ns, side="right")])
        visit.advance(int(min(running_since)), step_s)
        if visit.has_enough:
            return visit
    pytest.fail("the visit never had enough")


def point_of(*visits):
    tallies = (
        Tally(work=each.total, visit_rates=(each.total.items_per_s,), steady_visits=each.steady)
        for each in visits
    )
    return sum(tallies, Tally()).point(1)


def test_even_steps_settle_in_about_a_second():
    visit = measure([timeline(itertools.repeat(0.01), 0.003 * n) for n in range(4)], 0.01)

    point = point_of(visit)
    assert point.status == "ok"
    assert point.seconds < 1.3
    assert point.steps_per_s == pytest.approx(400, rel=1e-6)
    assert point.items_per_s == pytest.approx(1200, rel=1e-6)
    assert point.p50_ms == point.p99_ms == pytest.approx(10)


def test_steps_of_several_seconds_are_shared_out_at_the_edges():
    visit = measure([timeline(itertools.repeat(7.0), offset) for offset in (0.5, 3.0, 6.5)], 7.0)

    point = point_of(visit)
    assert point.status == "ok"
    assert point.steps_per_s == pytest.approx(3 / 7, rel=1e-6)
    assert point.p50_ms == pytest.approx(7000)
    assert point.p99_ms is None


@pytest.mark.parametrize(("every", "slow_s"), [(10, 0.05), (20, 0.1), (50, 0.2), (25, 0.5)])
def test_a_long_tail_is_in_both_throughput_and_p99(every, slow_s):
    cycle = [0.01] * (every - 1) + [slow_s]
    for offsets in ((0.0, 0.13, 0.31), (0.05, 0.21, 0.44)):
        timelines = [timeline(itertools.cycle(cycle), offset) for offset in offsets]
        point = point_of(*(measure([each], 0.01) for each in timelines))

        assert point.steps_per_s == pytest.approx(every / sum(cycle), rel=0.02)
        assert point.p50_ms == pytest.approx(10, rel=0.002)
        assert point.p99_ms == pytest.approx(1000 * slow_s, rel=0.002)


def test_new_workers_slow_start_is_left_out():
    steps = timeline(itertools.chain([0.2] * 4, itertools.repeat(0.01)))

    assert point_of(measure([steps], 0.01, fresh_workers=True)).max_ms == pytest.approx(10)
    assert point_of(measure([steps], 0.01)).max_ms == pytest.approx(200)


def test_steps_that_keep_slowing_are_noisy():
    def slowing():
        now_s = 0.0
        while True:
            yield (duration_s := 0.005 * 1.5**now_s)
            now_s += duration_s

    assert point_of(measure([timeline(slowing(), seconds=20)], 0.01)).status == "noisy"


def test_a_fixed_length_is_kept():
    visit = measure([timeline(itertools.repeat(0.01))], 0.01, length_s=2.0)

    assert 2.0 <= visit.total.seconds <= 2.1


def test_merged_percentiles_are_those_of_the_pooled_steps():
    chance = np.random.default_rng(1)
    parts = [chance.lognormal(mean, 1, 3000).astype(np.int64) for mean in (12, 16)]
    merged = Histogram()
    for part in parts:
        one = Histogram()
        one.add(part)
        merged.merge(one)

    for share in (0.5, 0.9, 0.99):
        exact_ms = np.quantile(np.concatenate(parts), share, method="inverted_cdf") / 1e6
        assert merged.percentile_ms(share) == pytest.approx(exact_ms, rel=0.0011)


@pytest.mark.parametrize(
    ("workers", "steps", "status"), [(1, 500, "overload"), (2, 990, "ok"), (64, 700, "overload")]
)
def test_overload_is_too_few_workers_or_too_few_steps_for_the_rate(workers, steps, status):
    latency = Histogram()
    latency.add(np.full(steps, 15_000_000))
    work = Window(seconds=10, steps=steps, items=steps, latency=latency, service_ns=15e6 * steps)
    tally = Tally(work=work, visit_rates=(steps / 10,), steady_visits=1)

    assert tally.point(workers, rate=100).status == status
