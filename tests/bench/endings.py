"""How long it takes for everything to be gone, and how much data is lost, with a stuck step."""

import random
import signal
import time
from pathlib import Path

import psutil

from gpuwatch.records.events import Second, SessionStarted
from tests.bench.report import row, spread
from tests.support.dashboard import Dashboard
from tests.support.sessions import is_alive, recorded, step

ROUNDS = 3


def end_once(ending, path):
    arguments = ("run", step("has_children"), "-w", "4", "-m", "process", "--session", path)
    with Dashboard(*arguments) as screen:
        screen.see("4 running")
        screen.emulating = False
        Path("go").touch()
        screen.wait(2 + random.random())
        children = psutil.Process(screen.process.pid).children(recursive=True)
        family = [screen.process.pid, *(each.pid for each in children)]
        ended_at = time.time()
        screen.press("q") if ending == "q" else screen.send_signal(ending)
        screen.wait_for(lambda: not any(map(is_alive, family)))
        gone_s = time.time() - ended_at
    started = recorded(path, SessionStarted)[0].time.timestamp()
    return gone_s, max(0.0, ended_at - started - recorded(path, Second)[-1].elapsed_s)


def main():
    for ending in ("q", signal.SIGTERM, signal.SIGHUP, signal.SIGKILL):
        name = getattr(ending, "name", ending)
        runs = [end_once(ending, f"{name}-{number}.gpuwatch") for number in range(ROUNDS)]
        gone_s, lost_s = zip(*runs, strict=True)
        row(f"{name}: all processes gone, s", spread(gone_s, 2), "within 3", max(gone_s) <= 3)
        row(f"{name}: data lost, s", spread(lost_s, 2), "at most 2", max(lost_s) <= 2)
