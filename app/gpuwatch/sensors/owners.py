"""Whose process a PID from the driver is.

In a container that PID may be the outer machine's, and then names nothing here, or a stranger.
So it is only ever looked up, never signalled. `root` stands for "/", for tests.
"""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

_ROOT = Path("/")
MPS_SERVER = "nvidia-cuda-mps"  # it works for all its clients, so it is nobody's rival
_MOST_ANCESTORS = 64


class Owner(NamedTuple):
    name: str | None = None
    ours: bool | None = None


class _Stat(NamedTuple):
    name: str  # the kernel's 15 bytes: a command line may hold secrets
    parent: int
    session: int


def owner_of(pid: int, root: Path = _ROOT) -> Owner:
    stat = _stat(pid, root)
    if stat is None:
        return Owner(ours=False if _is_hidden(pid, root) else None)
    if _is_a_namesake(pid, root):
        return Owner()
    if stat.name == MPS_SERVER:
        return Owner(stat.name)
    # A host leads a session, which still holds those that have lost their parent.
    in_a_hosts_session = stat.session != os.getpid() and _descends_from_us(stat.session, root)
    return Owner(stat.name or None, _descends_from_us(pid, root) or in_a_hosts_session)


def _descends_from_us(pid: int, root: Path) -> bool:
    for _ in range(_MOST_ANCESTORS):
        if pid == os.getpid():
            return True
        if (stat := _stat(pid, root)) is None:
            break
        pid = stat.parent
    return False


def _is_hidden(pid: int, root: Path) -> bool:
    """Under the mount option hidepid, another user's process exists but is not in /proc."""
    try:
        os.getsid(pid)
    except (OSError, OverflowError):
        return False
    return pid > 0 and _stat(os.getpid(), root) is not None


def _is_a_namesake(pid: int, root: Path) -> bool:
    """Whoever uses a card has the driver's device open, as we have through NVML."""
    return _has_driver_open(pid, root) is False and bool(_has_driver_open(os.getpid(), root))


def _has_driver_open(pid: int, root: Path) -> bool | None:
    try:
        descriptors = list((root / f"proc/{pid}/fd").iterdir())
    except OSError:
        return None
    for descriptor in descriptors:
        with contextlib.suppress(OSError):  # it has been closed
            if str(descriptor.readlink()).startswith(("/dev/nvidia", "/dev/dxg")):
                return True
    return False


def _stat(pid: int, root: Path) -> _Stat | None:
    try:
        text = (root / f"proc/{pid}/stat").read_bytes().decode(errors="ignore")
        name, _, rest = text.partition("(")[2].rpartition(")")
        _, parent, _, session = rest.split()[:4]
        return _Stat("".join(filter(str.isprintable, name)), int(parent), int(session))
    except (OSError, ValueError):
        return None
