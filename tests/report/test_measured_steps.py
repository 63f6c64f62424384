"""The report draws the very steps that the points hold."""

import pytest

import gpuwatch
from gpuwatch.records.events import Second, WorkerRow
from gpuwatch.report.history import History
from gpuwatch.report.sessions import read_sessions, shown_series
from tests.support.events import second
from tests.support.sessions import step


def test_the_distribution_has_the_points_steps_and_no_others(tmp_path):
    workload = step("staggered", "decorated.py")
    gpuwatch.sweep(workload, workers=[1, 3], seconds=0.4, repeats=2, session="s")

    (shown,) = shown_series(read_sessions([tmp_path / "s"]))

    for point in shown.series.points:
        latency = shown.latency(point)
        assert latency.max_ms == pytest.approx(point.max_ms, rel=1e-3)
        assert latency.mean_ms == pytest.approx(point.mean_ms, rel=1e-3)


def test_a_late_batch_is_neither_an_outage_nor_a_spike():
    def batch(at, steps, covered_s) -> Second:
        figures = {"steps": steps, "items": steps, "covered_s": covered_s}
        return second(at, WorkerRow(worker=1, state="running", node="a", **figures))

    history = History(3)
    for event in (batch(1, 50, 1.0), batch(2, 0, 0.0), batch(3, 100, 2.0)):
        history.take(event)

    assert [moment.means["steps_per_s"].value for moment in history.moments] == [50, None, 50]
