"""What the session tells the screen and the exit summary."""

import threading
from pathlib import Path

from gpuwatch.cli.printing import print_paths
from gpuwatch.store.writer import SessionWriter
from tests.support.sessions import Running, eventually, step


def test_a_count_shows_while_the_engine_is_busy_and_then_is_the_engine_s():
    with Running(step("nap")) as run:
        session, go_on = run.session, threading.Event()
        session.command(lambda _: go_on.wait(60))
        for change, shown in ((lambda n: n - 5, 1), (lambda n: n + 2, 3), (lambda n: 2 * n, 6)):
            session.change_count(change)
            assert session.snapshot().asked.workers == shown
        run.do("set_count", 2)
        go_on.set()
        assert run.until_states("running", "running").asked.workers == 2


def test_the_summary_says_which_file_is_incomplete(monkeypatch, capsys):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(SessionWriter, "write", fail)
    with Running(step("nap"), csv=Path("rows.csv")) as run:
        eventually(lambda: not run.session.recording)
    print_paths(run.session.files.session, [Path("rows.csv")], run.session.cut_short)
    assert capsys.readouterr().out.splitlines()[1:] == [
        f"Session: {run.path.absolute()} (incomplete: writing to it failed)",
        "CSV: rows.csv",
    ]
