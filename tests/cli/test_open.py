"""`gpuwatch open`, as the real command."""

import signal
from pathlib import Path

from gpuwatch.records.events import SessionEnded
from gpuwatch.store.names import sessions_folder
from tests.support.dashboard import Dashboard, run_piped
from tests.support.events import STARTED, changed, record
from tests.support.recordings import command, failed, line_of, steady
from tests.support.replays import ending, eventful
from tests.support.sessions import Running, step


def past_session(name="20250301-120000-nap"):
    sessions_folder().mkdir(parents=True, exist_ok=True)
    return record(eventful(25) + ending(25), sessions_folder() / f"{name}.gpuwatch")


def test_a_pipe_gets_the_list_or_the_answer_and_a_damaged_file_fails_it():
    path = past_session()
    header, row = run_piped("open").stdout.splitlines()
    assert header.split() == ["name", "date", "length", "size", "workload", "answer"]
    assert row.startswith("20250301-120000-nap  2025-03-0")

    path.write_bytes(path.read_bytes()[:-100])
    done = run_piped("open", "2025")
    assert "Best: 2 threads, 2,020 tokens/s." in done.stdout
    assert (done.returncode, "is damaged" in done.stderr) == (2, True)


def test_one_is_picked_from_the_list_and_its_answer_is_printed_on_quitting():
    path = past_session()
    path.chmod(0o400)
    before = path.read_bytes()
    (sessions_folder() / "bad.gpuwatch").write_text("hello")
    with Dashboard("open", "--ascii", cols=80, rows=24) as screen:
        screen.see("2 sessions", "2 threads, 2,020 tokens/s")
        screen.type("enter")
        screen.see("Check the path")
        screen.type("down", "enter")
        screen.see("the end", "Points")
        assert screen.text.isascii()
        screen.type("q")
        assert screen.until_exit() == 0
        assert "Best: 2 threads, 2,020 tokens/s." in screen.printed
    assert path.read_bytes() == before


def test_a_running_session_is_followed_and_a_signal_restores_the_terminal():
    with Running(step("nap")) as run:
        run.host_pids(1)
        with Dashboard("open", str(Path(run.path)), cols=80, rows=24) as screen:
            screen.see("1 running")
            run.do("add", 2)
            screen.see("following", "3 running")
            screen.send_signal(signal.SIGTERM)
            assert screen.until_exit() == 128 + signal.SIGTERM
            assert screen.echoes
        assert run.session.recording


def test_a_session_whose_best_point_was_measured_last_is_not_taken_for_damaged(capfd):
    one, best = steady(1, 100), steady(2, 200)
    answers = [
        line_of(one),
        line_of(one, best),
        line_of(one, best, failed(4)),
        line_of(one, steady(2, 210), failed(4)),
    ]
    path = record([STARTED, *map(changed, answers), SessionEnded(elapsed_s=1.0)])
    assert command("open", path) == 0
    assert "out of memory" in capfd.readouterr().out
