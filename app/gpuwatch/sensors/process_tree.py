"""The CPU time and the memory of a process together with its descendants."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
import time
from typing import NamedTuple

import psutil

_MIB = 1 << 20
_UNREADABLE = (psutil.Error, OSError)
_RESIDENT_AND_SHARE = re.compile(rb"Rss:\s*(\d+) kB\s*Pss:\s*([1-9]\d*) kB")


class Memory(NamedTuple):
    mib: float  # the proportional set size: a page shared by N processes counts 1/N in each
    resident_mib: float  # of the process alone, with shared pages in full, as its peak is kept


class ProcessTree:
    """`cpu_seconds` is cheap. `scan` and `read_memory` are not, and belong to one thread."""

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

    def read_memory(self) -> Memory | None:
        own = _memory(self._root)
        if own is None:
            return None
        others = filter(None, map(_memory, list(self._descendants)))
        return own._replace(mib=own.mib + sum(each.mib for each in others))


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


def _memory(process: psutil.Process) -> Memory | None:
    with contextlib.suppress(OSError):
        # One reading has both figures. psutil takes two, and a step may free memory in between.
        if found := _RESIDENT_AND_SHARE.search(_read(f"/proc/{process.pid}/smaps_rollup")):
            return Memory(int(found[2]) / 1024, int(found[1]) / 1024)
    try:
        memory = process.memory_full_info()
    except _UNREADABLE:
        return None
    # Only Linux has PSS. A process that has ended shows 0, which is no reading.
    share = getattr(memory, "pss", memory.uss)
    return Memory(share / _MIB, memory.rss / _MIB) if share else None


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
