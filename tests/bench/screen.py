"""How soon the dashboard answers, read from the bytes on its pty."""

import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from tests.bench.report import row, spread
from tests.support.dashboard import GPUWATCH
from tests.support.sessions import step
from tests.support.terminal import Terminal

ROUNDS = 5
KEYS = 100
BARE_APP = """
from textual.app import App
from textual.widgets import Static
class Bare(App):
    count = 64
    def compose(self):
        yield Static("64 workers")
    def on_key(self, event):
        self.count += 1 if event.character == "+" else -1
        self.query_one(Static).update(f"{self.count} workers")
Bare().run()
"""


def until_bytes(terminal, wanted, offset=0):
    terminal.emulating = False
    seconds = terminal.until(lambda: terminal.raw.find(wanted, offset) >= 0, 120)
    assert seconds is not None, wanted
    return seconds


def first_frame_s(command):
    began = time.monotonic()
    with Terminal(command) as terminal:
        until_bytes(terminal, b" worker")
        return time.monotonic() - began


def key_ms(terminal, number):
    terminal.wait(random.uniform(0.1, 0.3))
    offset, began = len(terminal.raw), time.monotonic()
    terminal.press("-" if number % 2 else "+")
    until_bytes(terminal, b"64 workers" if number % 2 else b"65 workers", offset)
    return 1000 * (time.monotonic() - began)


def dashboard_cpu_pct():
    with Terminal([*GPUWATCH, "run", step("nap"), "-w", "8"]) as terminal:
        until_bytes(terminal, b"8 running")
        terminal.wait(5)
        process = psutil.Process(terminal.process.pid)
        process.cpu_percent()
        terminal.wait(15)
        return process.cpu_percent(), process.memory_info().rss / 2**20


def main():
    Path("bare.py").write_text(BARE_APP)
    bare_app = [sys.executable, "bare.py"]
    ours, bare, torch = [], [], []
    for _ in range(ROUNDS):
        ours.append(first_frame_s(GPUWATCH))
        bare.append(first_frame_s(bare_app))
        began = time.monotonic()
        subprocess.run([sys.executable, "-c", "import os, torch; os._exit(0)"], check=True)
        torch.append(time.monotonic() - began)
    row("first frame of gemma, s", spread(ours, 2))
    row("first frame / a bare Textual app's", spread(np.divide(ours, bare), 2))
    to_torch = np.divide(ours, torch)
    row("first frame / importing torch", spread(to_torch, 2), "under 1", median(to_torch) < 1)

    with Terminal([*GPUWATCH, "run", "pyloop", "-w", "64"]) as busy, Terminal(bare_app) as idle:
        until_bytes(busy, b"64 running")
        until_bytes(idle, b"64 workers")
        ours, bare = zip(*((key_ms(busy, n), key_ms(idle, n)) for n in range(KEYS)), strict=True)
    row("key to screen, 64 GIL-bound threads, ms", spread(ours, 0), "within 50", median(ours) <= 50)
    p95_ms = np.percentile(ours, 95)
    row("the same, 95th percentile", f"{p95_ms:.0f}", "within 50", p95_ms <= 50)
    row("the same / a bare Textual app's, medians", f"{median(ours) / median(bare):.2f}")

    cpu_pct, memory_mib = dashboard_cpu_pct()
    row("the dashboard with 8 sleeping workers", f"{cpu_pct:.1f}% of a core, {memory_mib:.0f} MiB")
