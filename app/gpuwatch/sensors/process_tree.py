"""The CPU time and the memory of a process together with its descendants."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time

import psutil

_MIB = 1 << 20
_UNREADABLE = (psutil.Error, OSError)


class ProcessTree:
    """`cpu_seconds` is cheap. `scan` and `read_memory_mib` are not, and belong to one thread."""

    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        self._lock = threading.Lock()
        self._descendants: dict[psutil.Process, float] = {}  # with the CPU time last seen
        self._departed_s = 0.0
        self._reaped_s = 0.0
        self._reported_s = 0.0

    def cpu_seconds(self) -> float | None:
        own_s = _cpu_seconds(self._root)
        if own_s is None:
            return None
        with self._lock:
            for process, seen_s in list(self._descendants.items()):
                self._descendants[process] = max(seen_s, _cpu_seconds(process) or 0.0)
            # Both fall short of the time of descendants that have ended: we miss those that came
            # and went between two scans, and the kernel those that nobody here waited for.
            ended_s = max(self._departed_s, self._reaped_s)
            total_s = own_s + ended_s + sum(self._descendants.values())
            self._reported_s = max(self._reported_s, total_s)
            return self._reported_s

    def scan(self) -> None:
        """Find the descendants. One that has lost its parent is kept for as long as it lives."""
        found: list[psutil.Process] = []
        reaped_s = 0.0
        # Parents first, so that a child that ends during the scan is not counted twice.
        queue = [self._root, *self._descendants]
        queued = {process.pid for process in queue}
        for process in queue:
            with contextlib.suppress(*_UNREADABLE):
                if not process.is_running():  # which also tells when its PID has been reused
                    continue
                times = process.cpu_times()
                reaped_s += times.children_user + times.children_system
                found.append(process)
                for pid in _children(process) - queued:
                    with contextlib.suppress(*_UNREADABLE):
                        queue.append(psutil.Process(pid))
                        queued.add(pid)
        with self._lock:
            known = self._descendants
            self._descendants = {p: known.pop(p, 0.0) for p in found if p is not self._root}
            self._departed_s += sum(known.values())
            self._reaped_s = max(self._reaped_s, reaped_s)

    def read_memory_mib(self) -> float | None:
        """The proportional set size, in which a page shared by N processes counts 1/N in each."""
        own = _memory_bytes(self._root)
        if own is None:
            return None
        return (own + sum(_memory_bytes(p) or 0 for p in list(self._descendants))) / _MIB


def thread_cpu_seconds(pid: int, tid: int) -> float | None:
    # The kernel lends no clock for another process's thread; schedstat is as precise.
    with contextlib.suppress(OSError, ValueError, IndexError):
        if running_ns := int(_read(f"/proc/{pid}/task/{tid}/schedstat").split()[0]):
            return running_ns / 1e9
    with contextlib.suppress(OSError, ValueError):
        fields = _read(f"/proc/{pid}/task/{tid}/stat").rpartition(b")")[2].split()
        user, system = map(int, fields[11:13])
        return (user + system) / os.sysconf("SC_CLK_TCK")
    if sys.platform != "linux":
        with contextlib.suppress(*_UNREADABLE):
            for thread in psutil.Process(pid).threads():
                if thread.id == tid:
                    return thread.user_time + thread.system_time
    return None


def _cpu_seconds(process: psutil.Process) -> float | None:
    if sys.platform == "linux":
        # The clock that clock_getcpuclockid(3) gives, which Python does not wrap.
        with contextlib.suppress(OSError):
            return time.clock_gettime(~process.pid << 3 | 2)
    try:
        times = process.cpu_times()
    except _UNREADABLE:
        return None
    return times.user + times.system


def _memory_bytes(process: psutil.Process) -> int | None:
    try:
        memory = process.memory_full_info()
    except _UNREADABLE:
        return None
    # Only Linux has PSS. A process that has ended shows 0, which is no reading.
    return getattr(memory, "pss", memory.uss) or None


def _children(process: psutil.Process) -> set[int]:
    tasks = f"/proc/{process.pid}/task"
    if not os.access(f"{tasks}/{process.pid}/children", os.R_OK):
        return {child.pid for child in process.children()}  # reads every process on the machine
    pids: set[int] = set()
    for tid in os.listdir(tasks):  # noqa: PTH208
        with contextlib.suppress(OSError):  # the thread has ended
            pids.update(map(int, _read(f"{tasks}/{tid}/children").split()))
    return pids


def _read(path: str) -> bytes:
    """A small file, at a fraction of what pathlib costs."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 8192)
    finally:
        os.close(descriptor)
