"""Runs the real command, on a pty or through pipes."""

from __future__ import annotations

import csv
import re
import subprocess
import sys
from pathlib import Path

from tests.support.terminal import Terminal

GPUWATCH = [sys.executable, "-m", "gpuwatch"]
PATIENCE_S = 90


class Dashboard(Terminal):
    def __init__(self, *arguments, cols=120, rows=40, env=None, cwd=None):
        super().__init__([*GPUWATCH, *arguments], cols, rows, env, cwd)

    def see(self, *texts: str) -> None:
        self.wait_for(lambda: all(text in self.text for text in texts), texts)

    def wait_for(self, condition, what="the condition") -> None:
        assert self.until(condition, PATIENCE_S) is not None, f"{what} never came:\n{self.text}"

    def type(self, *keys: str) -> None:
        for key in keys:
            self.press(key)

    @property
    def printed(self) -> str:
        """What was written after the dashboard closed."""
        after = bytes(self.raw).rpartition(b"\x1b[?1049l")[2].decode()
        return re.sub(r"\x1b\[[0-9;?]*[a-z]", "", after)


def run_piped(*arguments, **options) -> subprocess.CompletedProcess:
    command = [*GPUWATCH, *arguments]
    pipes = {"capture_output": True, "stdin": subprocess.DEVNULL, "text": True}
    return subprocess.run(command, check=False, **pipes, **options)


def read_csv(path) -> list[dict[str, str]]:
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
