"""The real engine and real hosts, driven as the keys drive them."""

import json
import os
from pathlib import Path

import numpy as np
import psutil
import pytest

from gpuwatch.errors import UsageError
from gpuwatch.records.events import Second
from tests.support.sessions import Running, eventually, is_alive, recorded, recorded_steps, step

both_modes = pytest.mark.parametrize("mode", ["thread", "process"])


def notes(file):
    path = Path(file)
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


@both_modes
def test_adding_and_removing_leaves_the_others_running(mode):
    with Running(step("nap"), mode=mode) as run:
        run.until_point(1)
        run.do("set_count", 3)
        run.until_point(3)
        run.do("add", -1)
        assert [each.worker for each in run.until_states("running", "running").workers] == [1, 2]
        run.do("add", 1)
        workers = run.until_states("running", "running", "running").workers
        assert [each.worker for each in workers] == [1, 2, 4]
        pids = run.host_pids(4)

    assert len(set(pids.values())) == (1 if mode == "thread" else 4)
    assert os.getpid() not in pids.values()
    assert not any(map(is_alive, pids.values()))
    first = recorded_steps(run.path)[1]
    assert (first.ordinal == np.arange(first.count)).all()
    assert (np.diff(first.warm.astype(int)) >= 0).all(), "it warmed up only once"


@both_modes
def test_every_step_that_a_worker_took_is_recorded(mode):
    with Running(step("counted"), workers=3, mode=mode) as run:
        run.until_point(3)
        run.do("set_count", 1)
        run.until_states("running")

    rows = [row for second in recorded(run.path, Second) for row in second.rows]
    taken = Path("steps-taken").stat().st_size
    assert sum(row.steps for row in rows) == taken
    assert sum(len(steps) for steps in recorded_steps(run.path).values()) == taken


def test_steps_too_quick_to_keep_are_counted_exactly_and_marked_as_sampled():
    with Running(step("empty")) as run:
        point = run.until_point(1)

    steps = recorded_steps(run.path)[1]
    assert point.sampled
    assert steps.sampled
    assert point.steps_per_s == pytest.approx(point.steps / point.seconds, rel=1e-3)
    assert steps.ordinal[-1] < steps.count <= steps.ordinal[-1] + 20_000


def test_a_new_mode_starts_a_new_series_and_keeps_the_old():
    with Running(step("nap"), workers=2) as run:
        run.until_point(2)
        thread_host = run.host_pids(2)[1, 1]
        run.do("next_mode")
        run.until(lambda snapshot: len(snapshot.series) == 2 and snapshot.series[1].points)
        assert not is_alive(thread_host)

    found = [(each.series, each.mode, each.points[0].workers) for each in run.result.series]
    assert found == [(1, "thread", 2), (2, "process", 2)]


def test_a_mistaken_choice_leaves_the_running_series_alone():
    with Running(step("nap")) as run:
        run.until_point(1)
        with pytest.raises(UsageError, match="Did you mean 'batch'"):
            run.session.choose(step("sleeper", "decorated.py"), (("bacth", "2"),)).result()
        assert run.until_states("running").asked.series == 1

        run.session.choose(step("sleeper", "decorated.py"), (("batch", "7"),)).result()
        run.until(lambda snapshot: snapshot.asked.series == 2)
        point = run.until_point(1)

    assert point.items_per_s == pytest.approx(7 * point.steps_per_s)
    assert run.result.series[1].unit == "images"
    expected = {"ms": 10, "batch": 7, "label": "a,b", "style": "plain", "loud": False}
    assert run.result.series[1].params == expected


@both_modes
def test_pausing_stops_the_steps_and_enters_no_point(mode):
    with Running(step("counted"), mode=mode) as run:
        run.until_point(1)
        run.do("toggle_pause")
        paused = run.until_states("paused")
        taken = Path("steps-taken").stat().st_size
        run.do("add", 1)
        later = run.until(lambda snapshot: snapshot.elapsed_s > paused.elapsed_s + 2)
        run.until_states("paused", "paused")
        assert Path("steps-taken").stat().st_size == taken
        assert later.current.points == paused.current.points
        run.do("toggle_pause")
        run.until_states("running", "running")


@pytest.mark.parametrize(("mode", "builds"), [("thread", 1), ("process", 3)])
def test_set_up_runs_in_each_worker_and_shared_builds_once_a_host(mode, builds):
    with Running(step("lifecycle", "decorated.py"), workers=3, mode=mode) as run:
        run.until_states("running", "running", "running")
        run.do("add", -1)
        assert eventually(lambda: notes("cleaned")) == [{"index": 2}]

    assert len(notes("built")) == builds
    assert sorted(notes("set-up"), key=str) == [
        {"index": index, "rank": 0, "world_size": 1} for index in range(3)
    ]
    assert sorted(each["index"] for each in notes("cleaned")) == [0, 1, 2]


def test_items_and_phases_are_recorded_for_each_step():
    with Running(step("uneven", "decorated.py")) as run:
        point = run.until_point(1)

    steps = recorded_steps(run.path)[1]
    assert list(steps.items[:4]) == [5, 1, 5, 1]
    assert point.items_per_s == pytest.approx(3 * point.steps_per_s, rel=0.1)
    read, write = (steps.durations[f"phase:{name}"][steps.warm] for name in ("read", "write"))
    assert read.min() >= 2e6
    assert write.min() >= 8e6
    assert (read + write <= steps.latency_ns[steps.warm]).all()


def test_a_slow_first_call_enters_no_point():
    with Running(step("slow_first_call")) as run:
        point = run.until_point(1)

    steps = recorded_steps(run.path)[1]
    assert steps.latency_ns[0] >= 1.5e9
    assert not steps.warm[0]
    assert point.max_ms <= steps.latency_ns[steps.warm].max() / 1e6 + 0.001


def test_the_last_healthy_worker_stays():
    with Running(step("nap")) as run:
        run.until_states("running")
        run.do("add", -1)
        run.session.change_count(lambda count: count // 2)
        run.session.change_count(lambda count: 2 * count)
        assert [each.worker for each in run.until_states("running", "running").workers] == [1, 2]


def test_a_session_leaks_no_descriptor():
    def run_one():
        with Running(step("nap"), workers=2, mode="process", load="rounds") as run:
            run.until_states("running", "running")
            run.do("next_mode")
            run.until(lambda snapshot: snapshot.asked.series == 2 and snapshot.workers)

    run_one()
    before = psutil.Process().num_fds()
    run_one()
    assert psutil.Process().num_fds() <= before


def test_first_steps_that_queue_for_a_compiler_are_waited_for():
    with Running(step("compiles_in_turn", "decorated.py")) as run:
        run.until_states("running")
        run.do("set_count", 10)
        point = run.until_point(10)
        assert {each.state for each in run.session.snapshot().workers} == {"running"}

    assert point.starved == 0


def test_a_removed_worker_stays_until_its_set_up_stops_computing():
    with Running(step("set_up_computes_until_told", "decorated.py")) as run:
        run.until_states("running")
        run.do("add", 1)
        eventually(Path("computing").exists)
        run.do("add", -1)
        removed_s = run.until_states("running", "stopping").elapsed_s
        later = run.until(lambda snapshot: snapshot.elapsed_s > removed_s + 3)
        assert [each.state for each in later.workers] == ["running", "stopping"]
        Path("go").touch()
        run.until_states("running")
