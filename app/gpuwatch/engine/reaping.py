"""The engine's end of the reaper, which outlives gpuwatch just long enough to clean up."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import subprocess
import sys
import termios
from collections.abc import Iterator

from gpuwatch.host import reaper

_STDERR = 2  # where Textual draws
_EXIT_WAIT_S = 1.0


class Reaper:
    def __init__(self) -> None:
        self._session_mark = f"{os.urandom(8).hex()}-"
        self._numbers = itertools.count(1)
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__, self._session_mark, str(_STDERR)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=None if os.isatty(_STDERR) else subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def new_mark(self) -> str:
        # The full stop keeps host 1's mark from matching host 10's.
        return f"{self._session_mark}{next(self._numbers)}."

    def watch(self, pid: int) -> None:
        self._order(f"watch {pid}")

    def kill(self, pid: int, mark: str) -> None:
        if not self._order(f"kill {pid} {mark}"):
            reaper.kill_families([pid], [mark])

    @contextlib.contextmanager
    def guarding_terminal(self) -> Iterator[None]:
        """Have the terminal restored if gpuwatch dies inside this block."""
        *flags, characters = termios.tcgetattr(_STDERR)
        codes = [each if isinstance(each, int) else each[0] for each in characters]
        self._order(f"terminal {json.dumps([*flags, codes])}")
        try:
            yield
        finally:
            self._order("terminal")

    def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_WAIT_S)

    def _order(self, line: str) -> bool:
        assert self._process.stdin
        try:
            self._process.stdin.write(f"{line}\n".encode())
        except (OSError, ValueError):
            return False
        return True
