"""A tiny process that ends the hosts, and all that they started, when gpuwatch dies.

It reads orders from a pipe. The kernel closes that pipe however gpuwatch ends, `kill -9` included.

    watch PID          a host has started
    kill PID MARK      end the family of that host, which has MARK in its environment
    terminal [JSON]    the dashboard took the terminal, which had these settings; or gave it back
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import termios
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

MARK_VARIABLE = "GPUWATCH_HOST"
# Off with mouse reports, focus reports, size reports, bracketed paste and the keyboard protocol.
# Back to line wrap, the main screen, the cursor and plain text.
LEAVE_DASHBOARD = (
    b"\x1b[?1000l\x1b[?1003l\x1b[?1006l\x1b[?1015l\x1b[?1016l\x1b[?1004l\x1b[?2048l\x1b[?2004l"
    b"\x1b[<u\x1b[?2026l\x1b[?7h\x1b[?1049l\x1b[?25h\x1b[0m"
)
_LOCAL_FLAGS = 3
_MAX_SWEEPS = 20


def family_of(hosts: Collection[int], marks: Collection[str]) -> set[int]:
    """The hosts and their descendants. A mark finds those that left the group and their parent."""
    needles = [f"{MARK_VARIABLE}={mark}".encode() for mark in marks]
    parents: dict[int, int] = {}
    family = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            stat = (folder / "stat").read_bytes()
            state, parent, _, session = stat.rpartition(b")")[2].split()[:4]
            if state != b"Z":
                pid = int(folder.name)
                parents[pid] = int(parent)
                if int(session) in hosts or _holds_any(folder / "environ", needles):
                    family.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= children
    return family


def _holds_any(file: Path, needles: list[bytes]) -> bool:
    content = file.read_bytes()
    return any(needle in content for needle in needles)


def kill_families(hosts: Collection[int], marks: Collection[str]) -> None:
    killed: set[int] = set()
    # Again and again, since a process may fork between the look and the kill.
    for _ in range(_MAX_SWEEPS):
        found = family_of(hosts, marks) - killed
        for target in [*found, *(-host for host in hosts if not killed)]:
            with contextlib.suppress(OSError):
                os.kill(target, signal.SIGKILL)
        if not found:
            return
        killed |= found


def restore_terminal(fd: int, settings: list[Any]) -> None:
    with contextlib.suppress(OSError, termios.error):
        # A shell that has taken the terminal back has its own settings, with signals on.
        if not termios.tcgetattr(fd)[_LOCAL_FLAGS] & termios.ISIG:
            termios.tcsetattr(fd, termios.TCSANOW, settings)
        os.write(fd, LEAVE_DASHBOARD)


def _batches_of_orders() -> Iterator[list[str]]:
    unfinished = ""
    while chunk := os.read(0, 1 << 16):
        *lines, unfinished = (unfinished + chunk.decode()).split("\n")
        yield lines


def main(session_mark: str, terminal_fd: int) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    hosts: set[int] = set()
    terminal_settings = None
    for orders in _batches_of_orders():
        # One look through all processes serves the whole batch.
        doomed: dict[int, str] = {}
        for order in orders:
            match order.split():
                case ["watch", pid]:
                    hosts.add(int(pid))
                case ["kill", pid, mark]:
                    doomed[int(pid)] = mark
                case ["terminal", *words]:
                    terminal_settings = json.loads("".join(words) or "null")
        if doomed:
            kill_families(doomed.keys(), doomed.values())
            hosts -= doomed.keys()
    kill_families(hosts, [session_mark])
    if terminal_settings:
        signal.alarm(2)  # a terminal that nobody reads would block the write for ever
        restore_terminal(terminal_fd, terminal_settings)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
