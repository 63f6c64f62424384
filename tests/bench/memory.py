"""The dashboard's memory over 20 real minutes, and beside it over 24 hours on a quickened clock."""

import contextlib
import time
from pathlib import Path

import numpy as np
import psutil

from gpuwatch.records.events import Second
from gpuwatch.store.reader import read_events
from tests.bench.report import row
from tests.bench.screen import until_bytes
from tests.support.dashboard import GPUWATCH
from tests.support.nvml import StandInDriver
from tests.support.terminal import Terminal

REAL_S, SPEED = 20 * 60, 72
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


def report(what, session, samples_mib):
    seconds = sum(isinstance(e, Second) for e in read_events(Path(session), with_steps=False))
    settled = samples_mib[int(SETTLING * len(samples_mib)) :]
    growth_mib = np.polyfit(np.linspace(0, 1, len(settled)), settled, 1)[0]
    most_mib = max(samples_mib)
    row(f"{what}: rows of a second recorded", f"{seconds:,}")
    row("the most memory, MiB", f"{most_mib:.1f}", f"under {LIMIT_MIB}", most_mib < LIMIT_MIB)
    flat = growth_mib < FLAT_MIB
    row("growth over the last three quarters, MiB", f"{growth_mib:+.1f}", f"under {FLAT_MIB}", flat)


def main():
    Path("work.py").write_text(WORKLOAD)
    Path("clock").mkdir()
    Path("clock/sitecustomize.py").write_text(QUICK_CLOCK)
    env = StandInDriver("driver").env
    runs = {
        "real.gpuwatch": env,
        "quick.gpuwatch": env | {"PYTHONPATH": str(Path("clock").absolute())},
    }
    with contextlib.ExitStack() as stack:
        terminals = []
        for session, variables in runs.items():
            command = [*GPUWATCH, "run", "work.py:step", "-w", "8", "--session", session]
            terminals.append(stack.enter_context(Terminal(command, env=variables)))
            until_bytes(terminals[-1], b" running")
        samples, began = [], time.monotonic()
        while (elapsed_s := time.monotonic() - began) < REAL_S:
            for terminal in terminals:
                terminal.wait(0.01)
                terminal.raw.clear()
            if elapsed_s >= len(samples) * BETWEEN_KEYS_S:
                for terminal in terminals:
                    terminal.press(KEYS[len(samples) % len(KEYS)])
                samples.append([psutil.Process(t.process.pid).memory_info().rss for t in terminals])
        for terminal in terminals:
            terminal.press("q")
            assert terminal.until_exit() == 0
    real_mib, quick_mib = np.transpose(samples) / 2**20
    report(f"{REAL_S / 60:g} real minutes", "real.gpuwatch", real_mib)
    report(f"{REAL_S * SPEED / 3600:g} simulated hours", "quick.gpuwatch", quick_mib)
