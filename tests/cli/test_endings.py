"""However gpuwatch ends, nothing that it started lives on, and the data is on disk."""

import signal
import time
from pathlib import Path

import psutil
import pytest

from gpuwatch.records.events import Second, SessionStarted
from tests.support.dashboard import Dashboard
from tests.support.sessions import eventually, is_alive, recorded, recorded_steps, step


@pytest.mark.parametrize(
    ("ending", "mode", "status"),
    [
        ("q", "thread", 0),
        (signal.SIGTERM, "process", 143),
        (signal.SIGHUP, "thread", 129),
        (signal.SIGKILL, "process", -9),
        (signal.SIGKILL, "thread", -9),
        ("hang-up", "process", 129),
    ],
)
def test_no_descendant_remains_even_while_a_step_holds_the_gil(ending, mode, status):
    arguments = ("run", step("has_children"), "-w", "2", "-m", mode, "--session", "s.gpuwatch")
    with Dashboard(*arguments) as screen:
        screen.see("2 running")
        family = [each.pid for each in psutil.Process(screen.process.pid).children(recursive=True)]
        assert set(map(int, Path("children").read_text().split())) < set(family)
        screen.wait_for(lambda: recorded_steps("s.gpuwatch"))
        Path("go").touch()
        screen.wait_for(lambda: not Path("go").exists())
        last_seen = recorded("s.gpuwatch", Second)[-1].elapsed_s
        if ending == "q":
            screen.type("q")
        elif ending == "hang-up":
            screen.close_terminal()
        else:
            screen.send_signal(ending)
        assert screen.until_exit() == status
        screen.wait_for(lambda: not any(map(is_alive, family)))
        if ending != "hang-up":
            screen.wait_for(lambda: screen.raw.rfind(b"?1049l") > screen.raw.rfind(b"?1049h"))
            assert screen.raw.rfind(b"?25h") > screen.raw.rfind(b"?25l")
            assert screen.echoes

    assert recorded("s.gpuwatch", Second)[-1].elapsed_s >= last_seen


def test_a_blocked_terminal_stalls_neither_the_recording_nor_the_ending():
    with Dashboard("run", step("nap"), "-w", "8", "--session", "s.gpuwatch") as screen:
        screen.see("8 running")
        screen.block_output()
        screen.type(*"2131" * 10)
        started = recorded("s.gpuwatch", SessionStarted)[0].time.timestamp()
        blocked_at_s = time.time() - started
        eventually(
            lambda: any(
                each.elapsed_s > blocked_at_s + 3 for each in recorded("s.gpuwatch", Second)
            )
        )
        screen.send_signal(signal.SIGTERM)
        assert screen.process.wait(60) == 143
