"""The workers' rows, at the widths that the panel has on common screens."""

import re
from dataclasses import replace

import pytest

from gpuwatch.records.evidence import TimeSplit
from gpuwatch.records.snapshot import Snapshot, WorkerView
from gpuwatch.render.lines import plain
from gpuwatch.replay import NOTHING_ASKED
from gpuwatch.ui.workers import WorkersPanel

AT_80_COLUMNS, AT_120_COLUMNS = 55, 80
WORKER = WorkerView(
    worker=1, state="running", steps_per_s=31.0, p50_ms=31.2, p99_ms=46.2, cpu_pct=5.0,
    history_ms=(31.0,) * 60,
    split=TimeSplit(running=0.05, core=0, gil=0, device=0, lock=0.35, other=0.6),
)  # fmt: skip


def rows(width, *workers):
    snapshot = Snapshot(asked=NOTHING_ASKED, workers=workers)
    return [" ".join(plain(line).split()) for line in WorkersPanel().draw(snapshot, width, 9)]


@pytest.mark.parametrize("fields", [{}, {"rank": 0}, {"rank": 0, "straggler": True}])
def test_at_120_columns_a_row_has_its_sparkline_its_bar_and_two_waits(fields):
    row = rows(AT_120_COLUMNS, replace(WORKER, **fields))[2]
    assert re.search(r"46.2 ▆{10} [■▪]{5,} other 60% lock 35%", row)


@pytest.mark.parametrize("rank", [None, 0])
def test_at_80_columns_a_second_wait_takes_the_place_of_a_state_that_all_share(rank):
    title, _, row, *_ = rows(AT_80_COLUMNS, replace(WORKER, rank=rank))
    assert "1 running" in title
    assert re.search("31.0 31.2 46.2 [▪ ]*other 60% lock 35%", row)


def test_at_80_columns_any_other_state_is_named():
    shown = rows(AT_80_COLUMNS, WORKER, replace(WORKER, worker=2, state="warming"))
    assert shown[2:4] == [
        "│ 1 running 31.0 31.2 46.2 other 60% │",
        "│ 2 warming 31.0 31.2 46.2 other 60% │",
    ]


def test_no_width_cuts_a_row_or_loses_where_time_goes():
    for width in range(AT_80_COLUMNS, 200):
        row = rows(width, replace(WORKER, rank=0))[2]
        assert "other 60% lock 35%" in row
        assert "…" not in row


def test_a_traced_worker_says_for_how_long():
    row = rows(AT_80_COLUMNS, replace(WORKER, note="tracing", age_s=7.0))[2]
    assert "1 running tracing for 7 s" in row


def test_a_phase_stays_on_one_row_with_its_time():
    phases_ms = {"tokenize": 3.0, "forward": 9.0, "decode": 18.0}
    shown = rows(AT_80_COLUMNS, replace(WORKER, mean_ms=30.0, phases_ms=phases_ms))
    assert shown[-2] == "│ forward 9.00 ms 30% decode 18.0 ms 60% │"


def test_at_80_columns_a_straggler_still_says_where_its_time_goes():
    row = rows(AT_80_COLUMNS, replace(WORKER, rank=0, straggler=True))[2]
    assert "0 straggler 31.0 31.2 46.2 other 60%" in row
