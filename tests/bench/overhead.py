"""The throughput that watching takes from one worker.

The dashboard and a bare script take turns of a tenth of a second, each frozen during the other's,
so that both meet the same machine. The dashboard still does a second's work each second, in half
the time, which counts against it.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from gpuwatch.records.events import SessionStarted
from gpuwatch.store.reader import read_events
from tests.bench.report import row, spread
from tests.bench.screen import until_bytes
from tests.support.dashboard import GPUWATCH
from tests.support.nvml import StandInDriver
from tests.support.sessions import recorded_steps, step
from tests.support.terminal import Terminal

ROUNDS, TURNS, TURN_S, SETTLING_S = 7, 40, 0.1, 4
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")

# It prints the time after each batch of steps, until its input closes.
BARE_LOOP = """
import importlib, select, sys, time, gpuwatch
name, batch = sys.argv[1], int(sys.argv[2])
def step():
    pass
if name != "empty":
    step = getattr(importlib.import_module(f"gpuwatch_workloads.{name}"), name)(gpuwatch.Worker())
def loop(step, clock=time.monotonic_ns):
    times = []
    for _ in range(batch):
        start = clock()
        step()
        times.append(clock() - start)
    return clock()
marks = [loop(step)]
print(flush=True)
while not select.select([0], [], [], 0)[0]:
    marks.append(loop(step))
print(*marks)
"""


class Contestant:
    """Processes that run only in their turns."""

    def __init__(self, pid):
        parent = psutil.Process(pid)
        self._pids = [each.pid for each in (*parent.children(True), parent)]
        self._edges_s = []

    def send(self, number):
        for pid in self._pids:
            os.kill(pid, number)

    def take_turn(self, wait):
        self._edges_s.append(time.monotonic())
        self.send(signal.SIGCONT)
        wait(TURN_S)
        self._edges_s.append(time.monotonic())
        self.send(signal.SIGSTOP)

    def steps_per_s(self, times_s, steps_done):
        """On a clock that stands still between its turns."""
        edges_s = np.array(self._edges_s)
        ran_s = np.cumsum(np.diff(edges_s, prepend=edges_s[0]) * (np.arange(len(edges_s)) % 2))
        ends = np.flatnonzero((times_s > edges_s[0]) & (times_s < edges_s[-1]))[[0, -1]]
        return np.ptp(steps_done[ends]) / np.ptp(np.interp(times_s[ends], edges_s, ran_s))


def recorded_progress(session):
    started = next(e for e in read_events(Path(session)) if isinstance(e, SessionStarted))
    origin_s = started.time.timestamp() - time.time() + time.monotonic()
    steps = recorded_steps(session)[1]
    return origin_s + steps.end_ns / 1e9, steps.ordinal


def watched_over_bare(name, batch, env, session):
    """In new processes each time, since one process may be steadily quicker than the next."""
    workload = step(name) if name == "empty" else name
    with (
        subprocess.Popen(
            [sys.executable, "-c", BARE_LOOP, name, str(batch)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD,
        ) as script,
        Terminal([*GPUWATCH, "run", workload, "-d", "cpu", "--session", session], env=env) as ours,
    ):
        until_bytes(ours, b"1 running")
        script.stdout.readline()
        ours.wait(SETTLING_S)
        watched, bare = both = [Contestant(ours.process.pid), Contestant(script.pid)]
        try:
            for each in both:
                each.send(signal.SIGSTOP)
            for each in both * TURNS:
                each.take_turn(ours.wait)
        finally:
            for each in both:
                each.send(signal.SIGCONT)
        marks_s = np.array(list(map(int, script.communicate()[0].split()))) / 1e9
        ours.press("q")
        assert ours.until_exit() == 0
    bare_rate = bare.steps_per_s(marks_s, batch * np.arange(len(marks_s)))
    return watched.steps_per_s(*recorded_progress(session)) / bare_rate


def main():
    env = StandInDriver("driver").env

    def ratios(name, batch):
        return [watched_over_bare(name, batch, env, f"{name}{n}.gpuwatch") for n in range(ROUNDS)]

    costs = np.reciprocal(ratios("empty", 10_000))
    row("cost of an empty step / bare loop", spread(costs, 2), "at most 2.5", median(costs) <= 2.5)
    for name in ("pyloop", "gemma"):
        found = ratios(name, 1)
        what = f"{name} under the dashboard / a bare script"
        row(what, spread(found), "at least 0.98", median(found) >= 0.98)
