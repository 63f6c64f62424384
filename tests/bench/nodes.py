"""1,000 simulated workers on 125 simulated nodes, under the real engine and dashboard."""

import random
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from gpuwatch.records.events import Second
from gpuwatch.store.overview import read_overview
from gpuwatch.store.reader import read_events
from tests.bench.report import row, spread
from tests.bench.screen import until_bytes
from tests.support.on_simulated_nodes import ROOT
from tests.support.terminal import Terminal

WORKERS, KEYS, SECONDS = 1000, 40, 20
COMMAND = [sys.executable, "-m", "tests.support.on_simulated_nodes", "run", "pyloop"]


def key_ms(terminal, number):
    terminal.wait(random.uniform(0.2, 0.7))
    offset, began = len(terminal.raw), time.monotonic()
    terminal.press("-" if number % 2 else "+")
    until_bytes(terminal, b"%d workers" % (WORKERS + 1 - number % 2), offset)
    return 1000 * (time.monotonic() - began)


def main():
    options = ["--ray", "auto", "-w", str(WORKERS), "--session", "nodes.gpuwatch"]
    with Terminal([*COMMAND, *options], env={"PYTHONPATH": ROOT}) as terminal:
        until_bytes(terminal, b"%d running" % WORKERS)
        terminal.wait(5)
        process = psutil.Process(terminal.process.pid)
        process.cpu_percent()
        terminal.wait(SECONDS)
        cpu_pct, memory_mib = process.cpu_percent(), process.memory_info().rss / 2**20
        keys_ms = [key_ms(terminal, number) for number in range(KEYS)]
        terminal.press("q")
        terminal.until(lambda: terminal.process.poll() is not None, 60)
    session = Path("nodes.gpuwatch")
    seconds = [each for each in read_events(session, with_steps=False) if isinstance(each, Second)]
    longest_s = max(each.seconds for each in seconds[5:-1])
    point = read_overview(session).result.series[0].points[0]
    row(
        "engine, recording and dashboard, % of a core", f"{cpu_pct:.0f}", "under 100", cpu_pct < 100
    )
    row("their memory, MiB", f"{memory_mib:.0f}")
    row("the longest recorded second, s", f"{longest_s:.2f}", "under 1.5", longest_s < 1.5)
    row("throughput / the simulated 50,000 steps/s", f"{point.steps_per_s / 50_000:.4f}")
    row("key to screen, ms", spread(keys_ms, 0), "within 100", median(keys_ms) <= 100)
    p95_ms = np.percentile(keys_ms, 95)
    row("the same, 95th percentile", f"{p95_ms:.0f}", "within 100", p95_ms <= 100)
