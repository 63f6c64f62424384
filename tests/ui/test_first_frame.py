"""The moments before Textual has the terminal."""

import subprocess
import sys

import pytest

from gpuwatch.render.lines import plain
from gpuwatch.ui.first_frame import first_lines
from tests.support.dashboard import Dashboard
from tests.support.sessions import step


@pytest.mark.parametrize(("width", "height"), [(120, 40), (40, 10), (10, 3), (5, 1)])
def test_it_fills_the_terminal_exactly(width, height):
    lines = list(map(plain, first_lines("a/\x1b[2Jb.py:step", "process", 4, width, height)))
    assert list(map(len, lines)) == [width] * height
    assert width < 40 or ("b.py:step · process" in lines[0] and "4 workers" in lines[0])


def test_it_needs_none_of_what_is_slow_to_load():
    modules = "cli.main", "cli.run", "cli.printing", "engine.request", "ui.first_frame"
    code = (
        "".join(f"import gpuwatch.{name};" for name in modules) + "import sys;print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "textual", "asyncio", "psutil"} & set(loaded)


def test_keys_typed_on_it_are_kept_and_the_screen_is_entered_once():
    with Dashboard("run", step("nap")) as screen:
        screen.see("Starting…")
        screen.type("w", "3", "enter")
        screen.see("3 running")
        screen.type("q")
        assert screen.until_exit() == 0
        assert screen.raw.count(b"?1049h") == screen.raw.count(b"?1049l") == 1
        assert screen.echoes


def test_a_refusal_gives_the_terminal_back():
    with Dashboard("run", step("nap"), "--session", "no/such/folder") as screen:
        assert screen.until_exit() == 2
        assert "gpuwatch: --session: cannot write" in screen.printed
        assert screen.raw.rfind(b"?25h") > screen.raw.rfind(b"?25l")
        assert screen.echoes
