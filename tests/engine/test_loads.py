"""Each load is checked on the recorded steps, which hold however busy the machine is."""

from pathlib import Path

import numpy as np
import psutil
import pytest

from gpuwatch.engine import worker
from gpuwatch.records.steps import QUEUE
from tests.support.sessions import Running, recorded_steps, step

both_modes = pytest.mark.parametrize("mode", ["thread", "process"])


def steps_while_all_ran(path):
    """Rows of start, end and worker, in order of start."""
    by_worker = recorded_steps(path)
    begin = max(steps.start_ns[steps.warm][1] for steps in by_worker.values())
    finish = min(steps.end_ns[-1] for steps in by_worker.values())
    rows = [
        (start, end, number)
        for number, steps in by_worker.items()
        for start, end in zip(steps.start_ns, steps.end_ns, strict=True)
        if begin <= start and end <= finish
    ]
    return np.array(sorted(rows))


@both_modes
def test_rounds_wait_for_their_slowest_worker(mode):
    with Running(step("staggered", "decorated.py"), workers=3, mode=mode, load="rounds") as run:
        point = run.until_point(3)

    steps_each = np.bincount(steps_while_all_ran(run.path)[:, 2])[1:]
    assert np.ptp(steps_each) <= 2
    assert point.round_ms >= 15 * 0.98
    assert point.empty_round_ms > 0


@both_modes
def test_serial_steps_take_turns_and_never_overlap(mode):
    with Running(step("staggered", "decorated.py"), workers=3, mode=mode, load="serial") as run:
        point = run.until_point(3)

    starts, ends, workers = steps_while_all_ran(run.path).T
    assert (starts[1:] >= ends[:-1]).all()
    assert np.ptp(np.bincount(workers)[1:]) <= 2
    assert point.round_ms >= (5 + 10 + 15) * 0.98


def test_rounds_go_on_when_a_process_dies_in_its_step():
    with Running(step("is_killed"), workers=3, mode="process", load="rounds") as run:
        run.until_states("running", "running", "running")
        Path("go").touch()
        run.until_states("running", "running", "failed")
        run.do("add", -1)
        assert run.until_point(2).steps > 0


@both_modes
def test_arrivals_are_one_poisson_stream_for_all_workers(mode):
    quick = step("sleeper", "decorated.py")
    with Running(quick, workers=4, mode=mode, load="rate=400", params=["ms=0.5"]) as run:
        run.until(
            lambda now: now.current and now.current.points and now.current.points[0].steps > 800
        )

    arrivals = np.sort(
        np.concatenate(
            [
                (steps.start_ns - steps.durations[QUEUE])[steps.warm]
                for steps in recorded_steps(run.path).values()
            ]
        )
    )
    gaps_ms = np.diff(arrivals[-800:]) / 1e6
    # The exponential distribution's median and 90th percentile, each within six standard errors.
    assert np.median(gaps_ms) == pytest.approx(2.5 * np.log(2), abs=0.53)
    assert np.percentile(gaps_ms, 90) == pytest.approx(2.5 * np.log(10), abs=1.6)


def test_a_rate_that_is_too_high_is_overload_and_latency_counts_the_queue():
    with Running(step("nap"), load="rate=1000000") as run:
        point = run.until_point(1)

    assert point.status == "overload"
    assert point.steps_per_s <= 50
    assert point.max_ms > 500
    assert run.result.series[0].best_workers is None


def test_serial_goes_on_when_the_thread_that_hangs_in_its_turn_is_removed(monkeypatch):
    monkeypatch.setattr(worker, "STALL_NS", 1_500_000_000)
    with Running(step("hangs"), workers=2, load="serial") as run:
        run.until_states("running", "running")
        Path("go").touch()
        run.until_states("running", "stalled")
        run.do("add", -1)
        assert run.until_point(1).steps > 0


def test_arrivals_claimed_by_removed_workers_leave_no_gap():
    with Running(step("empty"), workers=64, load="rate=8") as run:
        run.until_states(*["running"] * 64)
        run.do("set_count", 1)
        point = run.until_point(1)

    # Those claims reached 8 s ahead. A gap of 4 s comes by chance once in e^32 times.
    assert point.seconds < 4
    assert point.status != "overload"


def test_serial_leavers_are_waited_for_until_their_turn_has_come():
    workload = step("sleeper", "decorated.py")
    with Running(workload, workers=16, load="serial", params=["ms=120"]) as run:
        run.until_states(*["running"] * 16)
        host = psutil.Process(run.host_pids(16)[1, 1])
        threads = host.num_threads()
        run.do("set_count", 1)
        run.until_states("running")
        assert host.num_threads() <= threads - 14  # the last may still be on its way out
