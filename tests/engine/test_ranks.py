"""Real process groups on gloo."""

import ipaddress
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import gpuwatch
from gpuwatch.engine.group_watch import GroupWatch
from gpuwatch.engine.worker import WorkerHandle
from gpuwatch.records.events import Second
from tests.support.sessions import Running, eventually, is_alive, recorded, recorded_steps, step

TRAIN = step("train", "ranks.py")


def pids(size):
    return [int(Path(f"rank-{rank}-of-{size}").read_text()) for rank in range(size)]


def until_group(run, size, state="running"):
    return run.until(
        lambda now: [(w.rank, w.state) for w in now.workers] == [(n, state) for n in range(size)]
    )


def causes(run):
    return [worker.cause for worker in until_group(run, 2, "failed").workers]


def warnings(run):
    return [each.text for each in run.session.snapshot().problems if each.level == "warning"]


def test_a_group_steps_together_on_loopback_and_shows_its_straggler():
    with Running(TRAIN, 2, mode="rank", params=["last_rank_ms=90"]) as run:
        run.until(lambda now: [worker.straggler for worker in now.workers] == [False, True])
        sockets = [each for pid in pids(2) for each in psutil.Process(pid).net_connections()]
        assert any(each.status == psutil.CONN_LISTEN for each in sockets)
        assert all(ipaddress.ip_address(each.laddr.ip).is_loopback for each in sockets)
        run.do("toggle_pause")
        until_group(run, 2, "paused")
        run.do("toggle_pause")
        until_group(run, 2)
        live = run.until(lambda now: now.now and now.now.steps_per_s).now
        eventually(lambda: run.until_point(2).straggler_rank == 1)

    (point,) = run.result.series[0].points
    # A step lasts at least the slow rank's 100 ms, so counting both ranks' would pass 10.
    assert 0 < point.steps_per_s <= 10
    assert live.steps_per_s < 12
    assert point.items_per_s == pytest.approx(8 * point.steps_per_s)
    assert point.p50_ms >= 100
    assert point.communication_pct > 20
    assert len({steps.count for steps in recorded_steps(run.path).values()}) == 1
    assert {row.rank for each in recorded(run.path, Second) for row in each.rows} == {0, 1}


@pytest.mark.slow
def test_a_rank_that_raises_or_dies_is_named_and_the_group_can_be_started_again():
    with Running(TRAIN, 2, mode="rank") as run:
        until_group(run, 2)
        first = pids(2)
        Path("raise").touch()
        assert causes(run) == [
            "Stopped with its group, since rank 1 failed.",
            "Rank 1 failed: ValueError: bad batch",
        ]
        eventually(lambda: not any(map(is_alive, first)))

        Path("raise").unlink()
        run.do("retry_failed")
        until_group(run, 2)
        os.kill(pids(2)[1], signal.SIGKILL)
        innocent, culprit = causes(run)
        assert innocent == "Stopped with its group, since rank 1 died."
        assert culprit.startswith("Rank 1 died: The process was killed")


@pytest.mark.slow
@pytest.mark.parametrize("mishap", ["hang", "hang in the first step", "SIGSTOP"])
def test_a_stalled_rank_is_named_and_its_group_stopped(mishap):
    if mishap == "hang in the first step":
        Path("hang").touch()
    with Running(TRAIN, 2, mode="rank") as run:
        if not Path("hang").exists():
            until_group(run, 2)
            Path("hang").touch() if mishap == "hang" else os.kill(pids(2)[1], signal.SIGSTOP)
        innocent, culprit = causes(run)
        eventually(lambda: not any(map(is_alive, pids(2))))

    assert innocent == "Stopped with its group, since rank 1 stalled."
    assert culprit.startswith("Rank 1 stalled")


@pytest.mark.slow
def test_keys_regroup_at_the_next_size_that_the_workload_allows():
    with Running(TRAIN, 1, mode="rank", params=["heads=3"]) as run:
        until_group(run, 1)
        run.do("add", 1)
        until_group(run, 3)
        assert not is_alive(pids(1)[0])
        run.do("add", 1)  # there is no larger size
        eventually(lambda: len(warnings(run)) == 2)
        assert run.session.snapshot().asked.workers == 3
        run.do("add", -1)
        until_group(run, 1)
        assert warnings(run) == [f"Skipped {n} ranks: 3 heads do not divide." for n in (2, 4, 2)]


@pytest.mark.slow
def test_a_sweep_skips_sizes_and_is_refused_if_none_is_left():
    options = {"mode": "rank", "seconds": 0.5, "repeats": 1}
    result = gpuwatch.sweep(TRAIN, workers="1-3", params={"heads": 2}, **options)
    assert [(p.workers, p.status != "failed") for p in result.series[0].points] == [
        (1, True),
        (2, True),
    ]

    with pytest.raises(gpuwatch.UsageError, match=r"1 heads do not divide\. Try --workers 1"):
        gpuwatch.sweep(TRAIN, workers=2, params={"heads": 1}, **options)


@pytest.mark.slow
def test_a_group_serves_arrivals_from_one_queue():
    result = gpuwatch.sweep(
        TRAIN, workers=2, mode="rank", load="rate=200", params={"ms": 40}, seconds=2, repeats=1
    )
    (point,) = result.series[0].points
    assert point.status == "overload"
    assert point.max_ms > 1000  # the queue's wait, since a step takes 20 ms


def test_ranks_cannot_take_turns():
    with pytest.raises(gpuwatch.UsageError, match="cannot take turns"):
        gpuwatch.sweep("pyloop", mode="rank", load="serial")


@pytest.mark.slow
def test_a_pause_is_not_taken_for_a_wait_on_the_other_ranks():
    with Running(TRAIN, 2, mode="rank", params=["ms=1600"]) as run:
        run.until_point(2)
        run.do("toggle_pause")
        paused_at_s = until_group(run, 2, "paused").elapsed_s
        run.until(lambda now: now.elapsed_s > paused_at_s + 6)
        run.do("toggle_pause")
        point = eventually(lambda: run.until_point(2), lambda point: point.visits == 2)

    assert point.communication_pct < 25


def test_a_group_that_waited_long_for_an_arrival_is_given_time_for_its_step():
    now_ns, asked = 0, []
    rig = SimpleNamespace(
        now_ns=lambda: now_ns, cluster=None, hosts=SimpleNamespace(cpu_seconds=lambda _: 0.0)
    )
    host = SimpleNamespace(pid=1, send=asked.append)
    ranks = [WorkerHandle(n + 1, n, "cpu", 0, n, host, placed=True, step_ns=10**9) for n in (0, 1)]
    watch = GroupWatch(rig, fail=None)

    ranks[1].step_start_ns = now_ns = 30 * 10**9
    watch.tick(ranks, 10**9, paused=False)
    assert asked == []

    now_ns += 10 * 10**9
    watch.tick(ranks, 10**9, paused=False)
    assert asked == ["progress", "progress"]
