"""Ctrl+Z under a real shell, and a stop that gpuwatch is not told of."""

import shlex
import signal
import time
from pathlib import Path

import psutil
import pytest

from gpuwatch.records.events import Roster, SeriesChanged
from tests.support.dashboard import GPUWATCH, PATIENCE_S, Dashboard
from tests.support.recordings import line_of, record_sweep, steady
from tests.support.sessions import recorded, step
from tests.support.terminal import Terminal

CTRL_Z = "\x1a"


class Shell(Terminal):
    see, wait_for = Dashboard.see, Dashboard.wait_for

    def __init__(self):
        super().__init__(["bash", "--norc", "-ib"], env={"PS1": "$ ", "HISTFILE": ""})

    def start(self, *arguments):
        """Under a parent that waits for it, as with `make run`."""
        self.press(shlex.join(["sh", "-c", '"$@"; echo "status $?"', "sh", *GPUWATCH, *arguments]))
        self.press("enter")

    def is_set(self, mode: int) -> bool:
        return self.raw.rfind(b"?%dh" % mode) > self.raw.rfind(b"?%dl" % mode)

    def until_stopped(self):
        def states():
            (parent,) = psutil.Process(self.process.pid).children()
            return {each.status() for each in (parent, *parent.children())}

        self.wait_for(lambda: states() == {psutil.STATUS_STOPPED}, "the stop")
        self.wait_for(lambda: self.is_set(25), "the cursor")
        assert not self.is_set(1049)  # the main screen
        assert not self.is_set(1003)  # no mouse reports

    def until_steps(self, *, go_on: bool):
        def are_taken():
            before = Path("steps-taken").stat().st_size
            self.wait(0.5)
            return Path("steps-taken").stat().st_size > before

        self.wait_for(lambda: are_taken() == go_on, f"steps going on: {go_on}")


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (("run", step("counted")), "Workers"),
        pytest.param(("monitor",), "CPU", marks=pytest.mark.slow),
        pytest.param(("open", "past.gpuwatch"), "Scaling", marks=pytest.mark.slow),
    ],
    ids=["run", "monitor", "open"],
)
def test_ctrl_z_gives_the_terminal_back_and_fg_takes_it_again(arguments, text):
    record_sweep("past.gpuwatch", line_of(steady(1, 10), steady(2, 19)))
    has_workers = arguments[0] == "run"
    with Shell() as shell:
        shell.start(*arguments)
        shell.see("1 running" if has_workers else text)
        for first_in_background in (False, True):
            shell.press(CTRL_Z)
            shell.until_stopped()
            shell.press("printf '\\033[2J'; echo $((6 * 7))!\r")
            shell.wait_for(lambda: "42!" in shell.text and text not in shell.text)
            if has_workers:
                shell.until_steps(go_on=False)
            if has_workers and first_in_background:
                shell.press("bg\r")
                shell.until_steps(go_on=True)
                assert not shell.is_set(1049)
            shell.press("fg\r")
            shell.see(text)
            if has_workers:
                shell.until_steps(go_on=True)
        shell.press("q")
        shell.see("status 0")
        shell.press("stty -a | grep -o ' icanon' | tr a-z A-Z\r")
        shell.see("ICANON")


@pytest.mark.slow
def test_ctrl_z_pauses_a_sweep_and_fg_finishes_it():
    with Shell() as shell:
        shell.start("sweep", step("counted"), "-w", "1", "--seconds", "4", "--repeats", "1")
        shell.see("steps/s")
        shell.press(CTRL_Z)
        shell.until_stopped()
        shell.until_steps(go_on=False)
        shell.press("fg\r")
        shell.see("status 0", "Session:")


@pytest.mark.slow
def test_with_no_shell_to_return_to_ctrl_z_does_not_freeze_the_dashboard():
    with Dashboard("run", step("nap")) as screen:
        screen.see("1 running")
        screen.type(CTRL_Z)
        screen.wait_for(lambda: screen.raw.count(b"?1049h") == 2)
        screen.type("+")
        screen.see("2 running")


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "stop_s"), [("thread", 7), ("rank", 12)])
def test_a_stop_without_warning_is_in_no_point_and_fails_no_worker(mode, stop_s):
    """Nobody reads the step's output meanwhile, so it blocks for most of the stop."""
    Path("talk.py").write_text(
        "import time\ndef step():\n    print('x' * 2000, flush=True)\n    time.sleep(0.01)\n"
    )
    arguments = ("run", "talk.py:step", "-w", "2", "-m", mode, "--session", "s.gpuwatch")

    def steps():
        changes = recorded("s.gpuwatch", SeriesChanged)
        return sum(point.steps for each in changes[-1:] for point in each.series.points)

    with Dashboard(*arguments) as screen:
        screen.see("2 running")
        screen.wait_for(lambda: screen.wait(0.5) or steps())
        screen.send_signal(signal.SIGSTOP)
        time.sleep(stop_s)
        screen.send_signal(signal.SIGCONT)
        screen.wait(3)
        before = steps()
        screen.wait_for(lambda: screen.wait(0.5) or steps() > before)
        screen.type("q")
        assert screen.until_exit(PATIENCE_S) == 0
        assert screen.echoes

    (point,) = recorded("s.gpuwatch", SeriesChanged)[-1].series.points
    assert point.max_ms < 1000 * stop_s / 2
    states = {each.state for roster in recorded("s.gpuwatch", Roster) for each in roster.workers}
    assert not states & {"stalled", "failed"}
