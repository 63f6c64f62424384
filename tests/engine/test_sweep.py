"""Sweeps through `gpuwatch.sweep`. Sleeps put a ceiling on throughput that no load can raise."""

import asyncio
import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import gpuwatch
from gpuwatch.engine import headroom, sweeper, worker
from gpuwatch.records.events import Asked, Logged, SeriesChanged, SweepProgress
from tests.support.sessions import Running, recorded, recorded_steps, step

QUICK = {"seconds": 0.3, "repeats": 1}
SLEEPER = step("sleeper", "decorated.py")


def visits(path):
    asked = ((each.series, each.workers) for each in recorded(path, Asked))
    return [visit for visit, _ in itertools.groupby(asked)]


def test_visits_are_interleaved_and_give_intervals():
    result = gpuwatch.sweep(
        step("nap"), workers=[1, 4], mode=["thread", "process"], seconds=0.3, repeats=3
    )

    there = [(1, 1), (1, 4), (2, 1), (2, 4)]
    assert visits(result.session) == [*there, *there[-2::-1], *there[1:]]
    for series, mode in zip(result.series, ["thread", "process"], strict=True):
        assert (series.mode, series.best_workers, series.usl) == (mode, 4, None)
        for point in series.points:
            assert point.visits == 3
            assert point.seconds >= 0.9
            assert point.items_per_s_low <= point.items_per_s <= point.items_per_s_high
            assert point.items_per_s <= 50 * point.workers
            assert point.p50_ms >= 20
            assert point.memory_mib > 1
    stored = {each.series.series: each.series for each in recorded(result.session, SeriesChanged)}
    assert tuple(stored.values()) == result.series
    assert json.loads(json.dumps(result.to_dict())) == result.to_dict()


def test_a_point_agrees_with_the_steps_behind_it():
    result = gpuwatch.sweep(step("long_tail"), workers=1, seconds=3, repeats=1)

    (point,), steps = result.series[0].points, recorded_steps(result.session)[1]
    took_ms = steps.latency_ns[steps.warm] / 1e6
    assert point.items_per_s_low is None
    assert point.p50_ms == pytest.approx(np.median(took_ms), rel=0.05)
    assert 100 <= point.max_ms <= took_ms.max() + 0.001
    assert point.steps_per_s == pytest.approx(1000 / point.mean_ms, rel=0.1)


def test_alternatives_become_series_and_a_text_is_never_split():
    params = {"batch": "1,8", "label": "x,y", "style": ["plain", "fancy"]}
    result = gpuwatch.sweep(SLEEPER, workers=1, params=params, **QUICK)

    found = [(each.params["batch"], each.params["style"]) for each in result.series]
    assert found == [(1, "plain"), (1, "fancy"), (8, "plain"), (8, "fancy")]
    assert {each.params["label"] for each in result.series} == {"x,y"}


def test_a_failed_point_ends_neither_its_series_nor_the_others():
    result = gpuwatch.sweep(
        step("fails_from", "decorated.py"),
        workers=[1, 2, 3],
        params={"count": [3, 1, 9]},
        seconds=0.3,
        repeats=2,
    )

    failed = [[point.status == "failed" for point in each.points] for each in result.series]
    assert failed == [[False, False, True], [True, True, True], [False, False, False]]
    assert [point.visits for point in result.series[0].points] == [2, 2, 0]
    assert "out of memory" in result.series[0].points[2].error
    assert result.series[1].best_workers is None
    second_pass = [each for each in recorded(result.session, SweepProgress) if each.done >= 9]
    assert {each.total for each in second_pass} == {14}


def test_a_sweep_gives_up_on_a_point_that_hangs(monkeypatch):
    for module in (worker, sweeper):
        monkeypatch.setattr(module, "STALL_NS", 700_000_000)
    Path("mine.py").write_text(
        "import itertools, time\n"
        "calls = itertools.count()\n"
        "def step():\n"
        "    time.sleep(0.01 if next(calls) < 60 else 600)\n"
    )
    result = gpuwatch.sweep("mine.py:step", workers=1, seconds=5, repeats=1)

    assert result.series[0].points[0].status == "failed"
    assert "Stalled" in result.series[0].points[0].error


def test_a_hung_worker_unsettles_its_point_and_is_replaced_for_the_next(monkeypatch):
    monkeypatch.setattr(worker, "STALL_NS", 1_500_000_000)
    Path("mine.py").write_text(
        "import threading, time\n"
        "def step():\n"
        "    time.sleep(600 if threading.current_thread().name == 'worker-2' else 0.01)\n"
    )
    result = gpuwatch.sweep("mine.py:step", workers=[2, 3], **QUICK)

    hung, after = result.series[0].points
    assert (hung.status, hung.starved, after.starved) == ("noisy", 1, 0)


def test_auto_stops_near_the_knee_and_blames_nothing_but_the_lock():
    result = gpuwatch.sweep(
        step("saturating", "decorated.py"), params={"slots": 2, "ms": 40}, seconds=1, repeats=1
    )

    (series,) = result.series
    assert 4 <= len(series.points) <= 8
    assert series.points[-1].workers <= 16
    assert all(point.steps_per_s <= 50 + point.workers / point.seconds for point in series.points)
    assert series.usl.contention + series.usl.coherency > 0
    assert series.limit.kind in ("lock", "unknown") or "other programs" in series.limit.evidence


def test_auto_adds_no_more_workers_than_memory_allows(monkeypatch):
    monkeypatch.setattr(headroom, "free_ram_mib", lambda: 1.0)
    result = gpuwatch.sweep(step("nap"), mode="process", **QUICK)

    assert [point.workers for point in result.series[0].points] == [1]
    assert any("Free memory allows" in each.text for each in recorded(result.session, Logged))


def test_no_count_is_recommended_above_the_latency_limit():
    result = gpuwatch.sweep(step("nap"), workers="1-2", max_p99="5ms", **QUICK)

    assert result.series[0].best_workers is None


def test_it_works_where_an_event_loop_is_running_as_in_a_notebook():
    async def cell():
        return gpuwatch.sweep(step("nap"), workers=[1], **QUICK)

    result = asyncio.run(cell())

    assert isinstance(result, gpuwatch.Result)
    assert result.environment["cpu_cores"] >= 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"workload": print}, "file.py:step"),
        ({"workload": "gema"}, "Did you mean 'gemma'"),
        ({"workload": step("napp")}, "Did you mean 'nap'"),
        ({"workload": SLEEPER, "params": {"batch": [1, "x"]}}, "whole number"),
        ({"workload": SLEEPER, "workers": [0]}, "from 1 to"),
        ({"workload": SLEEPER, "workers": []}, "from 1 to"),
        ({"workload": SLEEPER, "repeats": 0}, "--repeats"),
    ],
)
def test_bad_arguments_raise_a_usage_error(arguments, message):
    with pytest.raises(gpuwatch.UsageError, match=message):
        gpuwatch.sweep(**arguments)


def test_a_script_that_sweeps_itself_with_no_guard_is_told_so():
    Path("mine.py").write_text(
        "import gpuwatch\ndef step(): pass\ngpuwatch.sweep('mine.py:step')\n"
    )

    with pytest.raises(gpuwatch.UsageError, match="__main__"):
        gpuwatch.sweep("mine.py:step")


def test_a_live_sweep_fills_in_the_running_series_and_a_key_stops_it():
    with Running(step("nap")) as run:
        run.do("toggle_sweep")
        run.until_point(2)
        assert run.session.snapshot().sweep.done >= 1
        run.do("set_count", 3)
        run.until(lambda snapshot: snapshot.sweep is None)
        run.until_point(3)

    assert len(run.result.series) == 1
