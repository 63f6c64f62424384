"""The full-screen programs on a tiny terminal, and when the connection drops."""

from pathlib import Path

import psutil
import pytest

from gpuwatch.records.events import SessionEnded
from tests.support.dashboard import Dashboard
from tests.support.recordings import line_of, record_sweep, steady
from tests.support.sessions import is_alive, recorded, step

ESCAPE = "\x1b[27u"
OLD_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0"}


@pytest.fixture(autouse=True)
def _past_session():
    Path("data/gpuwatch/sessions").mkdir(parents=True)
    record_sweep("data/gpuwatch/sessions/past.gpuwatch", line_of(steady(1, 10), steady(2, 19)))


TABS = [("2", "- Points"), ("3", "- CPU"), ("4", "- Layers"), ("5", "- Log"), ("1", "- Workers")]
HELP = [("?", "Help"), (ESCAPE, None)]
TOURS = {
    "run": (
        ("run", step("nap")),
        [("", "running"), *TABS, *HELP, ("w", "How many"), ("0\r", "not a worker"), (ESCAPE, None),
         ("o", "Choose a workload"), (ESCAPE, None), ("t", "race")],
    ),
    "open": (("open",), [("", "1 session"), ("\r", "2 Scaling"), *TABS, *HELP]),
    "monitor": (("monitor",), [("", "CPU"), *HELP]),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("program", TOURS)
def test_every_tab_and_dialog_shows_at_40_by_10_in_an_ascii_locale(program):
    arguments, tour = TOURS[program]
    with Dashboard(*arguments, cols=40, rows=10, env=OLD_LOCALE) as screen:
        shown = None
        for keys, text in tour:
            screen.type(keys)
            if text:
                screen.see(shown := text)
            else:
                screen.wait_for(lambda gone=shown: gone not in screen.text)
        screen.type("ctrl+c")
        assert screen.until_exit() == 0
        assert screen.raw.isascii()
        assert b"\\u" not in screen.raw


def test_a_key_that_is_not_utf_8_is_passed_over():
    with Dashboard("monitor", cols=80, rows=24, env=OLD_LOCALE) as screen:
        screen.see("CPU")
        screen._master.write("éü?".encode("latin-1"))
        screen.wait_for(lambda: "esc closes" in screen.text or screen.process.poll() is not None)
        assert screen.process.poll() is None, screen.printed


def test_keys_that_arrive_together_close_a_dialog_once():
    with Dashboard("run", step("nap"), cols=80, rows=24) as screen:
        screen.see("1 running")
        for key, title, closing in [
            ("w", "How many", f"2\r{ESCAPE}"),
            ("w", "How many", "2\r\r"),
            ("?", "esc closes", ESCAPE * 2),
        ]:
            screen.type(key)
            screen.see(title)
            screen.type(closing)
            screen.wait_for(lambda title=title: title not in screen.text)
            screen.wait(0.3)
            assert screen.process.poll() is None, screen.printed
        screen.see("2 running")
        screen.type("q")
        assert screen.until_exit() == 0


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (("monitor",), "CPU"),
        pytest.param(("open", "past"), "Scaling", marks=pytest.mark.slow),
        (("sweep", step("nap"), "--session", "s.gpuwatch"), "steps/s"),
        pytest.param(("open",), "serve.py", marks=pytest.mark.slow),
        pytest.param(("doctor",), "Python", marks=pytest.mark.slow),
        pytest.param(("layers", "gpt2"), "loading", marks=pytest.mark.slow),
    ],
    ids=["monitor", "replay", "sweep", "list of sessions", "doctor", "layers"],
)
def test_a_dropped_connection_ends_it_and_all_that_it_started(arguments, text):
    """The live dashboard's is in tests/cli/test_endings.py."""
    with Dashboard(*arguments) as screen:
        screen.see(text)
        family = [each.pid for each in psutil.Process(screen.process.pid).children(recursive=True)]
        screen.close_terminal()
        assert screen.until_exit() == 129
        screen.wait_for(lambda: not any(map(is_alive, family)))
    if arguments[0] == "sweep":
        assert recorded("s.gpuwatch", SessionEnded)
