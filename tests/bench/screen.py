"""How soon the dashboard answers a key, read from the bytes on its pty."""

import random
import sys
import time
from statistics import median

import numpy as np

from tests.bench.report import row, spread
from tests.support.dashboard import GPUWATCH
from tests.support.terminal import Terminal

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


def key_ms(terminal, number):
    terminal.wait(random.uniform(0.1, 0.3))
    offset, began = len(terminal.raw), time.monotonic()
    terminal.press("-" if number % 2 else "+")
    until_bytes(terminal, b"64 workers" if number % 2 else b"65 workers", offset)
    return 1000 * (time.monotonic() - began)


def main():
    bare_app = [sys.executable, "-c", BARE_APP]
    with Terminal([*GPUWATCH, "run", "pyloop", "-w", "64"]) as busy, Terminal(bare_app) as idle:
        until_bytes(busy, b"64 running")
        until_bytes(idle, b"64 workers")
        ours, bare = zip(*((key_ms(busy, n), key_ms(idle, n)) for n in range(KEYS)), strict=True)
    row("key to screen, 64 GIL-bound threads, ms", spread(ours, 0), "within 50", median(ours) <= 50)
    p95_ms = np.percentile(ours, 95)
    row("the same, 95th percentile", f"{p95_ms:.0f}", "within 50", p95_ms <= 50)
    row("the same / a bare Textual app's, medians", f"{median(ours) / median(bare):.2f}")
