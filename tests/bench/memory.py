"""The dashboard's memory over 20 real minutes, and beside it over 24 hours on a quickened clock."""

import contextlib
import os
import sqlite3
import sys
import time
from pathlib import Path

import numpy as np
import psutil

from tests.bench.report import row
from tests.bench.screen import until_bytes
from tests.support.dashboard import GPUWATCH
from tests.support.nvml import StandInDriver
from tests.support.terminal import Terminal

REAL_S, DAY_S, SPEED = 20 * 60, 24 * 3600, 72
LIMIT_MIB, FLAT_MIB = 150, 2
KEYS, BETWEEN_KEYS_S = "2345+1-", 5
SETTLING = 0.25  # of the run: the history, the log and the caches fill meanwhile

# Python imports it at start, so the hosts' clocks agree with the dashboard's.
QUICK_CLOCK = f"""
import selectors, time
now_ns, sleep, select = time.monotonic_ns, time.sleep, selectors.DefaultSelector.select
time.monotonic_ns = lambda: now_ns() * {SPEED}
time.monotonic = lambda: now_ns() * {SPEED} / 1e9
time.sleep = lambda seconds: sleep(seconds / {SPEED})
selectors.DefaultSelector.select = lambda self, timeout=None: select(
    self, timeout and timeout / {SPEED}
)
"""
WORKLOAD = """
import random, time
def step():
    time.sleep(random.uniform(0.1, 0.3))
    if random.random() < 0.25:
        print("a line for the log", random.random(), flush=True)
"""


class Watched:
    """A dashboard that is given a key, and has its memory read, every few seconds."""

    def __init__(self, terminal):
        self.terminal = terminal
        self.samples_mib = []
        until_bytes(terminal, b" running")

    def sample(self):
        self.terminal.press(KEYS[len(self.samples_mib) % len(KEYS)])
        self.samples_mib.append(psutil.Process(self.terminal.process.pid).memory_info().rss / 2**20)

    def finish(self, what):
        self.terminal.press("q")
        assert self.terminal.until_exit() == 0, self.terminal.text
        settled = self.samples_mib[int(SETTLING * len(self.samples_mib)) :]
        growth_mib = np.polyfit(np.linspace(0, 1, len(settled)), settled, 1)[0]
        most_mib, flat = max(self.samples_mib), growth_mib < FLAT_MIB
        row(f"{what}: the most MiB", f"{most_mib:.1f}", f"under {LIMIT_MIB}", most_mib < LIMIT_MIB)
        row("growth over the last three quarters", f"{growth_mib:+.1f}", f"under {FLAT_MIB}", flat)


def seconds_recorded(session):
    with contextlib.closing(sqlite3.connect(session, timeout=60)) as database:
        return database.execute("SELECT max(id) FROM seconds").fetchone()[0] or 0


def main():
    Path("work.py").write_text(WORKLOAD)
    Path("clock").mkdir()
    Path("clock/sitecustomize.py").write_text(QUICK_CLOCK)
    env = StandInDriver("driver").env
    paths = os.pathsep.join([str(Path("clock").absolute()), *sys.path])
    command = [*GPUWATCH, "run", "work.py:step", "-w", "8", "--session"]
    with (
        Terminal([*command, "real.gpuwatch"], env=env) as on_the_real_clock,
        Terminal([*command, "quick.gpuwatch"], env=env | {"PYTHONPATH": paths}) as on_a_quick_one,
    ):
        real, quick = running = [Watched(on_the_real_clock), Watched(on_a_quick_one)]
        began = time.monotonic()
        while running:
            next_keys = time.monotonic() + BETWEEN_KEYS_S
            while time.monotonic() < next_keys:
                for each in running:
                    each.terminal.wait(0.01)
                    each.terminal.raw.clear()
            for each in running:
                each.sample()
            if real in running and time.monotonic() - began > REAL_S:
                real.finish(f"{REAL_S / 60:g} real minutes")
                running.remove(real)
            # The engine may not keep up with the clock, so count the seconds that it closed.
            if quick in running and seconds_recorded("quick.gpuwatch") >= DAY_S:
                quick.finish(f"{DAY_S:,} simulated seconds")
                running.remove(quick)
