"""The limits that a container or a service manager sets on this process (cgroup v1 and v2).

A group is bound by its ancestors' limits too, so every function looks at the whole chain.
`root` stands for "/", so that tests can build a tree of their own.
"""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

_ROOT = Path("/")
_MIB = 1 << 20
# v1 has no word for "no limit": it shows the largest page-aligned 64-bit number.
_UNLIMITED_BYTES = 1 << 60


@dataclass(frozen=True)
class MemoryLimit:
    limit_mib: float
    free_mib: float | None  # page cache counts as free, since the kernel drops it before it kills


def cpu_quota_cores(root: Path = _ROOT) -> float | None:
    """The tightest CPU quota, or None where there is none."""
    quota = _tightest_quota(root)
    return quota[0] if quota else None


def cpu_throttling(root: Path = _ROOT) -> tuple[int, int] | None:
    """Cumulative (periods, throttled periods) of the group that sets the quota."""
    quota = _tightest_quota(root)
    counters = _counters(quota[1] / "cpu.stat") if quota else {}
    if "nr_periods" in counters and "nr_throttled" in counters:
        return counters["nr_periods"], counters["nr_throttled"]
    return None


def memory_limit(root: Path = _ROOT) -> MemoryLimit | None:
    """The lowest limit and the least headroom, or None where there is no limit."""
    limits: list[int] = []
    headrooms: list[int] = []
    for group in _groups(root, "memory"):
        limit = _number(group / "memory.max", group / "memory.limit_in_bytes")
        if limit is None or limit >= _UNLIMITED_BYTES:
            continue
        limits.append(limit)
        if (used := _unreclaimable_bytes(group)) is not None:
            headrooms.append(max(0, limit - used))
    if not limits:
        return None
    return MemoryLimit(min(limits) / _MIB, min(headrooms) / _MIB if headrooms else None)


def oom_kills(root: Path = _ROOT) -> int | None:
    """Processes killed for memory so far: in our group, or failing that on the whole machine."""
    files = [
        group / name
        for group in _groups(root, "memory")
        for name in ("memory.events", "memory.oom_control")
    ]
    for file in [*files, root / "proc/vmstat"]:
        if (kills := _counters(file).get("oom_kill")) is not None:
            return kills
    return None


def _tightest_quota(root: Path) -> tuple[float, Path] | None:
    quotas = [
        (cores, group) for group in _groups(root, "cpu") if (cores := _quota(group)) is not None
    ]
    return min(quotas, key=lambda quota: quota[0], default=None)


def _quota(group: Path) -> float | None:
    words = _read(group / "cpu.max").split() or [
        _read(group / name).strip() for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
    ]
    try:
        quota_us, period_us = map(int, words)
    except ValueError:  # "max", or no such files
        return None
    return quota_us / period_us if quota_us > 0 and period_us > 0 else None


def _unreclaimable_bytes(group: Path) -> int | None:
    used = _number(group / "memory.current", group / "memory.usage_in_bytes")
    if used is None:
        return None
    stat = _counters(group / "memory.stat")
    # Not "file" or "cache": they include shared memory, which cannot be dropped.
    # In v1 only the "total_" figures cover the groups below.
    cache = sum(
        stat.get(f"total_{name}", stat.get(name, 0)) for name in ("active_file", "inactive_file")
    )
    return max(0, used - cache)


@functools.lru_cache(maxsize=8)
def _groups(root: Path, controller: str) -> tuple[Path, ...]:
    """The folders of our group and of its visible ancestors, innermost first."""
    paths: dict[str, str] = {}  # by controller; v2 has one line, with no controller named
    for line in _read(root / "proc/self/cgroup").splitlines():
        if len(fields := line.split(":", 2)) == 3:
            paths.update(dict.fromkeys(fields[1].split(","), fields[2]))
    v1_controller = controller if controller in paths else None
    path = PurePosixPath(paths.get(v1_controller or "", "/"))
    mounts = _mounts(root, v1_controller)
    for top, folder in mounts:
        if path.is_relative_to(top) and ".." not in path.parts:
            inner = path.relative_to(top)
            return tuple(folder / group for group in (inner, *inner.parents))
    # A container may be told its path on the host, yet see only its own group.
    return tuple(folder for _, folder in mounts[:1])


def _mounts(root: Path, v1_controller: str | None) -> list[tuple[str, Path]]:
    """Each mount of a hierarchy: the group at its top, and the folder that shows it."""
    mounts = []
    for line in _read(root / "proc/self/mountinfo").splitlines():
        place, _, system = (part.split() for part in line.partition(" - "))
        if len(place) < 5 or not system:
            continue
        if v1_controller is None:
            wanted = system[0] == "cgroup2"
        else:
            wanted = system[0] == "cgroup" and v1_controller in system[-1].split(",")
        if wanted:
            mounts.append((_unescape(place[3]), root / _unescape(place[4]).lstrip("/")))
    return mounts


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)


def _number(*alternatives: Path) -> int | None:
    for file in alternatives:
        if (text := _read(file).strip()).isdecimal():
            return int(text)
    return None


def _counters(file: Path) -> dict[str, int]:
    lines = (line.partition(" ") for line in _read(file).splitlines())
    return {name: int(value) for name, _, value in lines if value.isdecimal()}


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="surrogateescape")
    except OSError:
        return ""
