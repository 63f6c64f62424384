"""The kernel's own record of the most memory that a process has held."""

from __future__ import annotations

import re
from pathlib import Path

from gpuwatch.sensors.scheduler import read_task_file

_RESET_THE_PEAK = "5"
_PEAK = re.compile(rb"VmHWM:\s*(\d+) kB")


def restart_peak(pid: int) -> bool:
    """False where the system does not allow it. The peak would then be that of the loading."""
    try:
        Path(f"/proc/{pid}/clear_refs").write_text(_RESET_THE_PEAK)
    except OSError:
        return False
    return True


def peak_resident_mib(pid: int) -> float | None:
    found = _PEAK.search(read_task_file(pid, pid, "status"))
    return int(found[1]) / 1024 if found else None
