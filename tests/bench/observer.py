"""What watching costs: time to start, and CPU."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from tests.bench.report import row, spread
from tests.bench.screen import BARE_APP, until_bytes
from tests.support.nvml import StandInDriver
from tests.support.sessions import step
from tests.support.terminal import Terminal

GPUWATCH = Path(sys.executable).with_name("gpuwatch")
NVITOP = [Path(__file__).parents[2] / ".tools/nvitop/bin/nvitop", "--interval", "0.25"]
START_ROUNDS, CPU_ROUNDS = 7, 5
SETTLING_S, CPU_WINDOW_S = 4, 6
_CPU_CLOCK = 2  # with the complement of a pid above it, as clock_getcpuclockid makes one

BARE_SLEEPERS = """
import sys, threading, time
def work():
    while True:
        time.sleep(0.02)
for _ in range(int(sys.argv[1])):
    threading.Thread(target=work).start()
print("running")
"""


def ratio_row(what, ours, baseline, most):
    ratios = np.divide(ours, baseline)
    row(what, spread(ratios, 2), f"at most {most:g}", median(ratios) <= most)


def seconds_until(command, env, *texts):
    began = time.monotonic()
    with Terminal(command, env=env) as terminal:
        return [(until_bytes(terminal, text), time.monotonic() - began)[1] for text in texts]


def seconds_of(*command):
    began = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began


def starting(env):
    rounds = [
        (
            *seconds_until([GPUWATCH], env, b" worker", b"Throughput by workers"),
            *seconds_until(NVITOP, env, b"Driver Version"),
            *seconds_until([sys.executable, "-c", BARE_APP], env, b" workers"),
            seconds_of(GPUWATCH, "--help"),
            seconds_of(GPUWATCH, "list"),
            seconds_of(sys.executable, "-c", "pass"),
        )
        for _ in range(START_ROUNDS)
    ]
    first, whole, nvitop, bare_app, helping, listing, python = zip(*rounds, strict=True)
    row("nvitop's first frame, s", spread(nvitop, 2))
    row("first frame (the bars; keys wait), s", spread(first, 2))
    ratio_row("the same / nvitop's", first, nvitop, 3)
    row("first frame with panels (keys act), s", spread(whole, 2))
    ratio_row("the same / nvitop's", whole, nvitop, 3)
    row("the same / a bare Textual app's", spread(np.divide(whole, bare_app), 2))
    row("a bare interpreter, s", spread(python, 2))
    row("--help, s", spread(helping, 2), "under 0.3", median(helping) < 0.3)
    row("list, s", spread(listing, 2), "under 1", median(listing) < 1)


def cpu_pct(command, env, sign_of_life, settling_s=SETTLING_S, window_s=CPU_WINDOW_S):
    """Of a program and all its children, where 100 is one core."""
    with Terminal(command, env=env) as terminal:
        until_bytes(terminal, sign_of_life)
        terminal.wait(settling_s)
        parent = psutil.Process(terminal.process.pid)
        clocks = [~each.pid << 3 | _CPU_CLOCK for each in (parent, *parent.children(True))]
        began, used_s = time.monotonic(), sum(map(time.clock_gettime, clocks))
        terminal.wait(window_s)
        return 100 * (sum(map(time.clock_gettime, clocks)) - used_s) / (time.monotonic() - began)


def watching(env):
    def dashboard(count):
        command = [GPUWATCH, "run", step("nap"), "-w", str(count)]
        return cpu_pct(command, env, b"%d running" % count)

    def bare(count):
        return cpu_pct([sys.executable, "-c", BARE_SLEEPERS, str(count)], env, b"running", 0.2, 2)

    rounds = [
        (cpu_pct(NVITOP, env, b"Driver Version", 1), dashboard(8), bare(8), dashboard(64), bare(64))
        for _ in range(CPU_ROUNDS)
    ]
    nvitop, few, bare_few, many, bare_many = np.transpose(rounds)
    row("nvitop --interval 0.25, % of a core", spread(nvitop, 1))
    for count, ours, threads in ((8, few, bare_few), (64, many, bare_many)):
        row(f"all processes, {count} workers that sleep 20 ms, %", spread(ours, 1))
        row("the same threads in a bare script, %", spread(threads, 1))
    ratio_row("8 workers / nvitop", few, nvitop, 2.5)
    ratio_row("the same, less the bare script's", few - bare_few, nvitop, 2.5)
    ratio_row("64 workers / 8 workers", many, few, 2)
    ratio_row("the same, less the bare scripts'", many - bare_many, few - bare_few, 2)


def main():
    if not NVITOP[0].exists():
        sys.exit("The baseline is missing. `make bench ARGS=observer` installs nvitop.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    env = StandInDriver("driver").env
    starting(env)
    watching(env)
