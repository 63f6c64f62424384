"""What each host uses, with its descendants (data loaders, compilers), read from outside it."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import psutil

from gpuwatch.sensors.peaks import peak_resident_mib, restart_peak
from gpuwatch.sensors.process_tree import Memory, ProcessTree

# Shares of one core. Reading PSS walks a host's page tables, which takes milliseconds.
_MEMORY_SHARE = 0.003
_SCAN_SHARE = 0.0015
# After a burst of requests, routine readings are put off for no longer than this.
_LONGEST_DEBT_S = 30.0
# Requests that come faster than this, as from a key held down, are served together.
_REQUEST_GAP_S = 0.1


@dataclass
class _Host:
    tree: ProcessTree
    scanned_at: float = -math.inf
    memory: tuple[float, Memory | None] = (-math.inf, None)  # with when it was read
    peak_restarted: bool = False

    def scan(self) -> None:
        self.scanned_at = time.monotonic()
        self.tree.scan()

    def read_memory(self) -> None:
        self.memory = (time.monotonic(), self.tree.read_memory())


class _Allowance:
    """CPU time that a thread earns at a steady rate, and of which it can save only a little."""

    def __init__(self, share_of_core: float, saves_s: float) -> None:
        self._share = share_of_core
        self._saves_s = saves_s
        self._paid_until = -math.inf

    def spend(self, jobs: Iterable[Callable[[], None]]) -> None:
        """Do as many of the jobs as it can afford."""
        for job in jobs:
            if time.monotonic() < self._paid_until:
                return
            self._charge(job)

    def borrow(self, job: Callable[[], None]) -> None:
        limit = max(self._paid_until, time.monotonic() + _LONGEST_DEBT_S)
        self._charge(job)
        self._paid_until = min(self._paid_until, limit)

    def _charge(self, job: Callable[[], None]) -> None:
        began_s = time.thread_time()
        job()
        earned_from = max(self._paid_until, time.monotonic() - self._saves_s)
        self._paid_until = earned_from + (time.thread_time() - began_s) / self._share


class HostMeter:
    """No method blocks: what is slow to read is read by one background thread.

    That thread keeps to a fixed share of a core, so with many hosts it reads each less often.
    """

    def __init__(self, interval_s: float = 1.0) -> None:
        self._interval_s = interval_s
        self._hosts: dict[int, _Host] = {}
        self._refresh_at = -math.inf
        self._wake = threading.Event()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def watch(self, pid: int) -> None:
        if pid not in self._hosts:
            with contextlib.suppress(psutil.Error, OSError):  # it has ended already
                self._hosts[pid] = _Host(ProcessTree(pid))
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="host-meter", daemon=True)
            self._thread.start()
        self._wake.set()

    def forget(self, pid: int) -> None:
        self._hosts.pop(pid, None)

    def refresh(self) -> None:
        """Have every host's memory read again now, ahead of the thread's allowance."""
        self._refresh_at = time.monotonic()
        self._wake.set()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()

    def cpu_seconds(self, pid: int) -> float | None:
        """Cumulative, and never less than before. None once the host is gone."""
        host = self._hosts.get(pid)
        return host.tree.cpu_seconds() if host else None

    def memory_mib(self, pid: int, since: float = -math.inf) -> float | None:
        """The latest PSS, or None if it was read before `since` on the monotonic clock."""
        host = self._hosts.get(pid)
        if host is None:
            return None
        read_at, memory = host.memory
        return memory.mib if memory and read_at >= since else None

    def restart_peak(self, pid: int) -> None:
        if host := self._hosts.get(pid):
            host.peak_restarted = restart_peak(pid)

    def peak_mib(self, pid: int) -> float | None:
        """With what a step allocates and frees again between two readings, since `restart_peak`."""
        host = self._hosts.get(pid)
        if host is None or (memory := host.memory[1]) is None:
            return None
        peak_mib = peak_resident_mib(pid) if host.peak_restarted else None
        return memory.mib + max(0.0, (peak_mib or 0.0) - memory.resident_mib)

    def memory_read_at(self, pid: int) -> float | None:
        host = self._hosts.get(pid)
        return host.memory[0] if host and host.memory[1] is not None else None

    def _run(self) -> None:
        scans = _Allowance(_SCAN_SHARE, self._interval_s)
        memory = _Allowance(_MEMORY_SHARE, self._interval_s)
        while not self._closed.is_set():
            self._wake.clear()
            hosts = list(self._hosts.values())
            if requested := [host for host in hosts if host.memory[0] <= self._refresh_at]:
                for host in requested:
                    scans.borrow(host.scan)
                    memory.borrow(host.read_memory)
            else:
                scans.spend(host.scan for host in sorted(hosts, key=lambda h: h.scanned_at))
                memory.spend(host.read_memory for host in sorted(hosts, key=lambda h: h.memory[0]))
            if not self._closed.wait(min(_REQUEST_GAP_S, self._interval_s)):
                self._wake.wait(self._interval_s - _REQUEST_GAP_S)
