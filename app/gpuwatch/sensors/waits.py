"""What a thread is waiting on, from the system call that Linux shows it in."""

from __future__ import annotations

import platform
from dataclasses import dataclass
from typing import Literal

Wait = Literal["runnable", "gil", "lock", "timed", "collective", "other"]


@dataclass(frozen=True)
class _Calls:
    futex: int
    flock: int
    fcntl: int
    semop: int
    semtimedop: int


_CALLS = {
    "x86_64": _Calls(futex=202, flock=73, fcntl=72, semop=65, semtimedop=220),
    "aarch64": _Calls(futex=98, flock=32, fcntl=25, semop=193, semtimedop=192),
}
_WAITING_FCNTLS = (7, 38)  # F_SETLKW, F_OFD_SETLKW
_MACHINE = platform.machine()


def classify_wait(
    line: bytes, gil_span: tuple[int, int] | None, machine: str = _MACHINE
) -> Wait | None:
    """Read a line of /proc/PID/task/TID/syscall: "running", or a call's number and arguments.

    None if the line, or this processor's numbering of calls, is not known.
    """
    calls = _CALLS.get(machine)
    if calls is None:
        return None
    if line.startswith(b"running"):
        return "runnable"
    try:
        number, *arguments = (int(word, 0) for word in line.split()[:5])
        if number < 0:  # blocked outside any call, as in a page fault
            return "other"
        first, second, _, timeout = arguments
    except ValueError:
        return None
    if number == calls.futex and gil_span and gil_span[0] <= first < gil_span[1]:
        return "gil"
    if number in (calls.futex, calls.semtimedop):
        return "timed" if timeout else "lock"
    if number in (calls.flock, calls.semop):
        return "lock"
    return "lock" if number == calls.fcntl and second in _WAITING_FCNTLS else "other"
