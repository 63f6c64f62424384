"""How busy our cores are, with every program counted."""

from __future__ import annotations

import os
import time

import psutil

from gpuwatch.records.evidence import MachineUsage
from gpuwatch.sensors.cgroup import cpu_quota_cores, cpu_throttling

_BUSY_STATES = ("user", "nice", "system", "irq", "softirq")


def machine_usage() -> MachineUsage:
    """Counters from an arbitrary origin: subtract an earlier reading."""
    cores = _our_cores()
    busy_s, steal_s = _core_seconds(cores)
    periods, throttled = cpu_throttling() or (None, None)
    return MachineUsage(
        seconds=time.monotonic(),
        busy_s=busy_s,
        steal_s=steal_s,
        quota_periods=periods,
        throttled_periods=throttled,
        cores=len(cores) or None,
        quota_cores=cpu_quota_cores(),
    )


def _our_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 0))


def _core_seconds(cores: set[int]) -> tuple[float | None, float | None]:
    """Busy and stolen seconds."""
    try:
        per_core = psutil.cpu_times(percpu=True)
    except (psutil.Error, OSError):
        return None, None
    if len(per_core) != len(cores):
        if max(cores, default=len(per_core)) >= len(per_core):
            return None, None  # offline cores leave gaps, and psutil drops the numbers
        per_core = [per_core[core] for core in cores]
    busy_s = sum(getattr(times, state, 0.0) for times in per_core for state in _BUSY_STATES)
    if not busy_s:  # gVisor writes zeros
        return None, None
    steal_s = sum(times.steal for times in per_core) if psutil.LINUX else None
    return busy_s, steal_s
