"""One thread's counters, as the operating system's scheduler keeps them."""

from __future__ import annotations

import os
import re
import time
from pathlib import Path

import psutil

from gpuwatch.records.evidence import ThreadUsage

_VOLUNTARY_SWITCHES = re.compile(rb"\nvoluntary_ctxt_switches:\s*(\d+)")


def read_task_file(pid: int, tid: int, name: str) -> bytes:
    """A file of /proc/PID/task/TID, empty if it is missing or denied."""
    try:
        # A third of the cost of `open`, which the sampler turns into more samples.
        descriptor = os.open(f"/proc/{pid}/task/{tid}/{name}", os.O_RDONLY)
        try:
            return os.read(descriptor, 8192)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def threads_named(pid: int, name: bytes) -> tuple[int, ...]:
    tids = (int(task.name) for task in Path(f"/proc/{pid}/task").glob("[0-9]*"))
    try:
        return tuple(tid for tid in tids if read_task_file(pid, tid, "comm").strip() == name)
    except OSError:  # it has just ended
        return ()


def scheduler_usage(pid: int, tid: int) -> ThreadUsage | None:
    """Counters from an arbitrary origin, with no samples. None if the thread cannot be read."""
    now = time.monotonic()
    times_ns = read_task_file(pid, tid, "schedstat").split()
    found = _VOLUNTARY_SWITCHES.search(read_task_file(pid, tid, "status"))
    switches = int(found[1]) if found else 0
    # A kernel that keeps no statistics writes zeros, for the count of time slices too.
    if len(times_ns) == 3 and int(times_ns[2]) > 0:
        return ThreadUsage(
            observed_s=now,
            running_s=int(times_ns[0]) / 1e9,
            core_wait_s=int(times_ns[1]) / 1e9,
            voluntary_switches=switches,
        )
    cpu_s = _cpu_seconds(pid, tid)
    if cpu_s is None:
        return None
    return ThreadUsage(
        observed_s=now, untracked_s=now, running_s=cpu_s, voluntary_switches=switches
    )


def _cpu_seconds(pid: int, tid: int) -> float | None:
    # psutil reads every thread of the process to answer for one, so it comes second.
    after_name = read_task_file(pid, tid, "stat").rpartition(b")")[2].split()
    if len(after_name) > 12:
        return (int(after_name[11]) + int(after_name[12])) / os.sysconf("SC_CLK_TCK")
    try:
        threads = psutil.Process(pid).threads()
    except (psutil.Error, OSError):
        return None
    return next((each.user_time + each.system_time for each in threads if each.id == tid), None)
