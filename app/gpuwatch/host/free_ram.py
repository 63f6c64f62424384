"""The RAM that is free, read without psutil, which a host's interpreter may lack."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from gpuwatch.sensors import cgroup

_MIB = 1 << 20


def free_ram_bytes() -> int | None:
    """The machine's or the cgroup's, whichever is less. None where neither is known."""
    limit = cgroup.memory_limit()
    figures = [int(limit.free_mib * _MIB)] if limit and limit.free_mib is not None else []
    with contextlib.suppress(OSError):
        if found := re.search(r"MemAvailable: +(\d+) kB", Path("/proc/meminfo").read_text()):
            figures.append(int(found[1]) * 1024)
    return min(figures, default=None)
