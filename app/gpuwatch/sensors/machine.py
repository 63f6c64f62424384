"""The CPUs and the memory that this process may use, and how busy they are."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

import psutil

from gpuwatch.records.readings import MachineReading
from gpuwatch.sensors import cgroup

_ROOT = Path("/")
_MIB = 1 << 20


class _CoreTime(NamedTuple):
    busy: float
    total: float


class MachineMeter:
    """`root` stands for "/", so that tests can build a tree of their own."""

    def __init__(self, root: Path = _ROOT) -> None:
        self._root = root
        self._previous: dict[int, _CoreTime] = {}

    def read(self) -> MachineReading:
        """The CPU figures cover the time since the previous call, so the first has none."""
        cores = usable_cores()
        core_pct = self._core_pct(cores)
        used_mib, total_mib = ram_mib(self._root)
        return MachineReading(
            cores=len(cores),
            quota_cores=cgroup.cpu_quota_cores(self._root),
            cpu_pct=sum(core_pct) if core_pct else None,
            core_pct=core_pct,
            ram_used_mib=used_mib,
            ram_total_mib=total_mib,
        )

    def _core_pct(self, cores: list[int]) -> tuple[float, ...]:
        before, now = self._previous, _core_times(self._root)
        self._previous = now
        if len(now) == len(cores):  # a container may show just our cores, numbered from 0
            cores = sorted(now)
        shares = []
        for core in cores:
            if core not in before or core not in now or now[core].total <= before[core].total:
                return ()
            share = (now[core].busy - before[core].busy) / (now[core].total - before[core].total)
            shares.append(100 * min(1.0, max(0.0, share)))
        return tuple(shares)


def usable_cores() -> list[int]:
    """The numbers of the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def ram_mib(root: Path = _ROOT) -> tuple[float | None, float | None]:
    """Used and total memory: the cgroup's where it has less than the machine."""
    free, total = _machine_free_and_total_mib()
    limit = cgroup.memory_limit(root)
    if limit and (total is None or limit.limit_mib < total):
        free, total = limit.free_mib, limit.limit_mib
    return None if free is None or total is None else total - free, total


def free_ram_mib(root: Path = _ROOT) -> float | None:
    """What could still be allocated before something is killed. Page cache counts as free."""
    limit = cgroup.memory_limit(root)
    figures = (_machine_free_and_total_mib()[0], limit.free_mib if limit else None)
    return min((free for free in figures if free is not None), default=None)


def _machine_free_and_total_mib() -> tuple[float | None, float | None]:
    try:
        memory = psutil.virtual_memory()
    except OSError:
        return None, None
    return memory.available / _MIB, memory.total / _MIB


def _core_times(root: Path) -> dict[int, _CoreTime]:
    # psutil drops the cores' numbers, which matter as soon as one core is offline.
    try:
        lines = (root / "proc/stat").read_text().splitlines()
    except OSError:
        return _portable_core_times()
    times = {}
    for line in lines:
        if line.startswith("cpu") and line[3].isdigit():
            name, *fields = line.split()
            user, nice, system, idle, iowait, irq, softirq, steal = map(int, fields[:8])
            busy = user + nice + system + irq + softirq
            times[int(name[3:])] = _CoreTime(busy, busy + idle + iowait + steal)
    return times


def _portable_core_times() -> dict[int, _CoreTime]:
    try:
        cores = psutil.cpu_times(percpu=True)
    except OSError:
        return {}
    return {n: _CoreTime(sum(core) - core.idle, sum(core)) for n, core in enumerate(cores)}
