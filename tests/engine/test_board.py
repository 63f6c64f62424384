from dataclasses import replace

import pytest

from gpuwatch.engine.board import LOG_LINES, Board
from gpuwatch.records.events import Asked, Logged, Roster, WorkerStatus
from gpuwatch.records.snapshot import HISTORY_S
from tests.support.events import changed, row, second, series_of, steps_taking

ASKED = Asked(elapsed_s=0.0, series=1, workload="nap", mode="thread", workers=1, paused=False)
MS = 1_000_000


def after(*events, asked=ASKED):
    board = Board(asked)
    board.take(Roster(elapsed_s=0.0, series=1, workers=(WorkerStatus(worker=1, state="running"),)))
    for event in events:
        board.take(event)
    return board.snapshot()


def stepping(at, took_ms, warm=True):
    return second(at, row(), steps={1: steps_taking([each * MS for each in took_ms], warm=warm)})


def latencies(snapshot):
    (worker,) = snapshot.workers
    assert (worker.p50_ms, worker.p99_ms) == (snapshot.now.p50_ms, snapshot.now.p99_ms)
    return worker.p50_ms, worker.p99_ms


def test_p99_needs_a_hundred_steps_which_may_take_several_seconds():
    first = stepping(1, [10] * 97 + [80, 90])
    assert latencies(after(first)) == (10, None)
    assert latencies(after(first, stepping(2, [20]))) == (20, 80)
    assert latencies(after(first, stepping(2, [20] * 100))) == (20, 20)


def test_warm_up_is_left_out():
    assert latencies(after(stepping(1, [900], warm=False))) == (None, None)
    mixed = stepping(1, [900] * 200 + [10] * 100, warm=[False] * 200 + [True] * 100)
    assert latencies(after(mixed)) == (10, 10)


def test_steps_of_another_count_are_not_pooled():
    events = stepping(1, [10] * 100), replace(ASKED, workers=2), stepping(2, [20] * 5)
    assert latencies(after(*events)) == (20, None)


@pytest.mark.parametrize(("mode", "memory_mib"), [("thread", 300), ("process", 600)])
def test_totals_count_a_shared_host_once(mode, memory_mib):
    rows = (row(n, pace=10.0 * n, items=60.0, cpu_pct=50.0, memory_mib=300.0) for n in (1, 2))
    now = after(second(1, *rows), asked=replace(ASKED, mode=mode)).now
    assert (now.steps_per_s, now.items_per_s) == (30, 180)
    assert (now.hosts_cpu_pct, now.hosts_memory_mib) == (100, memory_mib)


def test_a_new_series_keeps_the_old_line_but_not_its_workers():
    old = series_of({1: 10.0})
    switch = replace(ASKED, series=2, mode="process")
    snapshot = after(changed(old), stepping(1, [10]), switch, stepping(2, [10]))
    assert snapshot.series == (old,)
    assert (snapshot.current, snapshot.now, snapshot.workers) == (None, None, ())
    assert [mark.label for mark in snapshot.marks] == ["process"]


def test_quick_presses_make_one_mark():
    presses = (replace(ASKED, elapsed_s=at, workers=n) for at, n in [(1, 2), (1.2, 3), (9, 4)])
    assert [mark.label for mark in after(*presses).marks] == ["→3", "→4"]


def test_the_log_and_the_history_are_bounded_and_an_error_outlasts_a_flood():
    error = Logged(elapsed_s=0.0, source="worker 1", level="error", text="it\nbroke")
    flood = replace(error, level="output", text="\n".join(map(str, range(5000))))
    snapshot = after(error, flood, *(stepping(at, [10]) for at in range(200)))
    assert (len(snapshot.log), snapshot.log[-1].text) == (LOG_LINES, "4999")
    assert (snapshot.log_total, snapshot.problems_since(0)) == (5002, (error,))
    assert HISTORY_S <= len(snapshot.history) < HISTORY_S + 5
    assert len(snapshot.workers[0].history_ms) == HISTORY_S
