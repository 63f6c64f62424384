"""Collects what a host prints, in bounded memory and time however much that is."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os

_READ_BYTES = 1 << 20
_KEPT_BYTES = 1 << 17
_REST_S = 0.02
_HEAVY_READ_BYTES = 1 << 14
_LINE_CHARACTERS = 1000
_BURST_LINES = 1000
_LINES_PER_TAKE = 50


class OutputTap:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._loop = asyncio.get_running_loop()
        self._resting: asyncio.TimerHandle | None = None
        self._pending = b""
        self._half_line_waited = False
        self._half_line_shown = False  # so its newline, when it comes, is no empty line
        self._dropped = 0
        self._allowance = _BURST_LINES
        os.set_blocking(fd, False)
        self._listen()

    def _listen(self) -> None:
        self._loop.add_reader(self._fd, self._on_readable)

    def _on_readable(self) -> None:
        # Waking for each line of an endless printer would take a core from the workers.
        self._loop.remove_reader(self._fd)
        if self._read():
            self._resting = self._loop.call_later(_REST_S, self._listen)

    def _read(self) -> bool:
        """False at the end of the output."""
        try:
            data = os.read(self._fd, _READ_BYTES)
        except BlockingIOError:
            return True
        if len(data) > _HEAVY_READ_BYTES and hasattr(fcntl, "F_SETPIPE_SZ"):
            # A full pipe would block the step that prints.
            with contextlib.suppress(OSError):
                fcntl.fcntl(self._fd, fcntl.F_SETPIPE_SZ, _READ_BYTES)
        pending = self._pending + data
        self._dropped += pending.count(b"\n", 0, -_KEPT_BYTES)
        self._pending = pending[-_KEPT_BYTES:]
        if len(pending) > _KEPT_BYTES and b"\n" in self._pending[:-1]:
            # The end of a line that was cut would pass for a whole one.
            self._pending = self._pending.partition(b"\n")[2]
            self._dropped += 1
        return bool(data)

    def take_lines(self, *, last: bool = False) -> list[str]:
        """The lines since the last call. In a flood, the latest ones and a count of the rest."""
        if last:
            self._read()
        *lines, half_line = self._pending.split(b"\n")
        if self._half_line_shown and (lines or half_line):
            lines = lines[1:] if lines and not lines[0].strip(b"\r") else lines
            self._half_line_shown = False
        if half_line and (last or (self._half_line_waited and not lines)):
            lines, half_line, self._half_line_shown = [*lines, half_line], b"", True
        self._pending, self._half_line_waited = half_line, bool(half_line)
        self._allowance = min(_BURST_LINES, self._allowance + _LINES_PER_TAKE)
        kept = lines[-self._allowance :]
        self._allowance -= len(kept)
        dropped, self._dropped = self._dropped + len(lines) - len(kept), 0
        return [f"[{dropped:,} lines left out]"] * bool(dropped) + [
            _as_shown(line) for line in kept
        ]

    def close(self) -> None:
        if self._resting:
            self._resting.cancel()
        self._loop.remove_reader(self._fd)
        os.close(self._fd)


def _as_shown(line: bytes) -> str:
    """A progress bar redraws itself after each carriage return, so only its last state counts."""
    text = line.rstrip(b"\r").rpartition(b"\r")[2].decode(errors="replace")
    return text if len(text) <= _LINE_CHARACTERS else text[:_LINE_CHARACTERS] + "..."
