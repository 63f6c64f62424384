import os
from pathlib import Path

import pytest

import gpuwatch
from gpuwatch.engine import sweeper
from gpuwatch.render.lines import plain
from gpuwatch.render.remarks import remarks
from tests.support.sessions import Running, is_alive, step

SLEEPER, CHORE = step("sleeper", "decorated.py"), step("chore", "decorated.py")


def test_a_sweep_reports_what_the_job_got_done_and_what_it_cost():
    result = gpuwatch.sweep(SLEEPER, workers=2, background=CHORE, seconds=1, repeats=1)

    beside, alone = result.series
    assert (beside.background, alone.background) == (CHORE, None)
    (point,), (baseline,) = beside.points, alone.points
    assert 0 < point.background_steps_per_s < 130
    assert point.background_items_per_s == pytest.approx(3 * point.background_steps_per_s)
    assert point.p50_without_background_ms == baseline.p50_ms
    assert baseline.background_steps_per_s is None
    assert f"({point.p50_ms / baseline.p50_ms - 1:+.0%})" in "".join(map(plain, remarks(beside)))


def test_the_job_runs_idle_can_fail_and_be_retried_and_ends_with_its_key():
    def until_job(state):
        return run.until(lambda now: now.background and now.background.state == state).background

    with Running(SLEEPER, background=CHORE) as run:
        run.until_point(1)
        pid = int(Path("chore").read_text())
        threads = [int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()]
        assert {os.sched_getscheduler(tid) for tid in threads} == {os.SCHED_IDLE}
        assert os.sched_getscheduler(run.host_pids(1)[1, 1]) == os.SCHED_OTHER

        Path("break").touch()
        assert "the disk is gone" in until_job("failed").cause
        Path("break").unlink()
        run.do("retry_failed")
        until_job("running")

        run.do("toggle_background")
        run.until(lambda now: now.asked.series == 2 and now.current and now.current.points)
        assert not is_alive(int(Path("chore").read_text()))
        run.do("toggle_background")
        assert run.until(lambda now: now.asked.background).asked.series == 1


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ("matmull", "Did you mean 'matmul'"),
        (step("chores", "decorated.py"), "background job .* has no 'chores'"),
        (step("needs_a_value", "decorated.py"), "'size' has none"),
    ],
)
def test_a_job_that_cannot_run_is_refused(job, message):
    with pytest.raises(gpuwatch.UsageError, match=message):
        gpuwatch.sweep(SLEEPER, workers=1, background=job, seconds=0.2, repeats=1)


def test_a_sweep_gives_up_on_a_job_that_never_gets_warm(monkeypatch):
    monkeypatch.setattr(sweeper, "_START_UP_LIMIT_NS", 2 * 10**9)
    Path("job.py").write_text("import time\ndef step(): time.sleep(999)")

    result = gpuwatch.sweep(SLEEPER, workers=1, background="job.py:step", seconds=0.1, repeats=1)

    assert "not warm" in result.series[0].points[0].error
