"""Whatever a workload does, the session goes on and the worker can be removed."""

from pathlib import Path

import psutil
import pytest

from gpuwatch.engine import headroom, hosts, worker
from gpuwatch.engine.board import LOG_LINES
from gpuwatch.errors import UsageError
from gpuwatch.host.failures import cause_of
from gpuwatch.records.events import Second
from tests.support.sessions import Running, eventually, is_alive, recorded, step


@pytest.fixture
def _quick_stalls(monkeypatch):
    monkeypatch.setattr(worker, "STALL_NS", 1_500_000_000)


@pytest.mark.parametrize(
    ("name", "mode", "cause"),
    [
        ("raises", "thread", "ValueError: bad [/data/x]"),
        ("exits", "thread", "sys.exit(3)"),
        ("raises", "process", "ValueError: bad [/data/x]"),
        ("exits_hard", "process", "exited with status 4"),
        ("aborts", "process", "aborted (SIGABRT)"),
        ("is_killed", "process", "killed (SIGKILL)"),
    ],
)
def test_one_worker_fails_with_its_cause_and_is_removed_first(name, mode, cause):
    with Running(step(name), workers=2, mode=mode) as run:
        run.until_states("running", "running")
        Path("go").touch()
        workers = {each.state: each for each in run.until_states("failed", "running").workers}
        assert cause in workers["failed"].cause
        run.do("add", -1)
        assert run.until_states("running").workers[0].worker == workers["running"].worker
        run.until_point(1)

    assert [point.status == "failed" for point in run.result.series[0].points] == [False, True]
    assert sum(row.errors for second in recorded(run.path, Second) for row in second.rows) == 1


def test_a_dead_host_fails_all_its_threads_and_they_can_be_replaced():
    with Running(step("aborts"), workers=2) as run:
        run.until_states("running", "running")
        Path("go").touch()
        run.until_states("failed", "failed")
        run.until(lambda snapshot: any("in aborts" in line.text for line in snapshot.log))
        run.do("retry_failed")
        assert [each.worker for each in run.until_states("running", "running").workers] == [3, 4]


def test_a_kill_for_memory_is_named(monkeypatch):
    kills = iter(range(100))
    monkeypatch.setattr(hosts, "oom_kills", lambda: next(kills))
    Path("go").touch()
    with Running(step("is_killed")) as run:
        assert "Killed for lack of memory" in run.until_states("failed").workers[0].cause
        run.do("add", -1)
        assert run.until_states().asked.workers == 0


def test_a_process_that_would_not_fit_is_not_started(monkeypatch):
    with Running(step("nap"), mode="process") as run:
        run.until_point(1)
        monkeypatch.setattr(headroom, "free_ram_mib", lambda: 1.0)
        run.do("add", 1)
        assert "1.00 MiB is free" in run.until_states("running", "failed").workers[1].cause


@pytest.mark.usefixtures("_quick_stalls")
@pytest.mark.parametrize(
    ("name", "mode"),
    [("hangs", "thread"), ("loops_for_ever", "thread"), ("holds_the_gil_for_ever", "process")],
)
def test_a_stalled_worker_shows_its_age_and_goes_without_the_others(name, mode):
    with Running(step(name), workers=2, mode=mode) as run:
        run.until_states("running", "running")
        Path("go").touch()
        run.until(lambda snapshot: any((each.age_s or 0) > 2 for each in snapshot.workers))
        workers = {each.state: each for each in run.until_states("stalled", "running").workers}
        run.do("add", -1)
        assert run.until_states("running").workers[0].worker == workers["running"].worker


@pytest.mark.usefixtures("_quick_stalls")
def test_a_removed_thread_that_keeps_a_core_busy_takes_its_host_with_it():
    with Running(step("computes_in_c_for_ever"), workers=2) as run:
        run.until_states("running", "running")
        host = run.host_pids(2)[1, 1]
        Path("go").touch()
        run.until_states("stalled", "running")
        run.do("add", -1)
        eventually(lambda: not is_alive(host))
        snapshot = run.until_states("running")
        assert "restarted" in snapshot.problems[-1].text


@pytest.mark.usefixtures("_quick_stalls")
def test_a_starved_worker_is_shown_and_the_point_is_measured_anyway():
    with Running(step("greedy_lock"), workers=2) as run:
        point = run.until_point(2)
        run.until_states("stalled", "running")

    assert point.starved == 1
    assert 0 < point.steps_per_s <= 100


@pytest.mark.usefixtures("_quick_stalls")
def test_steps_that_are_known_to_be_slow_are_not_stalled():
    states = set()
    with Running(step("sleeper", "decorated.py"), params=["ms=2000"]) as run:
        run.until_states("running")
        run.until(lambda now: states.add(now.workers[0].state) or now.current.points)

    assert states == {"running"}


def test_threads_that_an_unfair_lock_starves_really_end_when_they_are_removed():
    with Running(step("saturating", "decorated.py"), params=["slots=1"]) as run:
        run.until_point(1)
        host = psutil.Process(run.host_pids(1)[1, 1])
        threads = host.num_threads()
        run.do("set_count", 6)
        assert run.until_point(6).steps_per_s <= 110
        run.do("set_count", 1)
        eventually(lambda: host.num_threads() == threads)


def test_a_broken_graph_capture_is_explained():
    error = RuntimeError("CUDA error: operation not permitted when stream is capturing")

    assert "thread_local" in cause_of(error)
    assert str(error) in cause_of(error)


def test_endless_printing_fills_a_bounded_log():
    with Running(step("prints_without_end")) as run:
        run.until_point(1)
        snapshot = run.until(lambda now: any("lines left out" in each.text for each in now.log))

    assert len(snapshot.log) <= LOG_LINES
    assert run.path.stat().st_size < 5_000_000


def test_a_file_that_does_not_import_fails_and_can_be_mended():
    Path("mine.py").write_text("import no_such_package\n")
    with Running("mine.py:step") as run:
        assert "No module named 'no_such_package'" in run.until_states("failed").workers[0].cause
        Path("mine.py").write_text("import time\n\ndef step():\n    time.sleep(0.01)\n")
        run.do("retry_failed")
        run.until_states("running")


def test_a_workload_that_returns_no_step_says_how_to_mend_it():
    with Running(step("forgets_the_step", "decorated.py")) as run:
        assert "return step" in run.until_states("failed").workers[0].cause


@pytest.mark.parametrize(
    ("result", "remedy"), [("lambda: 1", "@gpuwatch.workload"), ("(n for n in [])", "to its end")]
)
def test_a_step_that_returns_its_work_undone_is_not_timed(result, remedy):
    Path("mine.py").write_text(f"def step():\n    return {result}\n")
    with Running("mine.py:step") as run:
        assert remedy in run.until_states("failed").workers[0].cause


def test_a_refused_request_stops_the_session_and_leaves_no_file():
    run = Running(step("sleeper", "decorated.py"), params=["mss=1"], csv=Path("out.csv"))
    assert run.session.stopped.wait(90)
    with pytest.raises(UsageError, match="Did you mean 'ms'"):
        run.session.close()
    assert not run.path.exists()
    assert not Path("out.csv").exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's /dev/full")
def test_a_full_disk_gives_a_warning_and_the_run_goes_on():
    with Running(step("nap"), csv=Path("/dev/full")) as run:
        warning = run.until(lambda snapshot: snapshot.problems).problems[0]
        assert "No space left" in warning.text
        run.until_point(1)
