"""Refuses a size that does not fit, before the machine swaps or kills anything."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import gpuwatch
from gpuwatch.figures import memory
from gpuwatch.sensors import cgroup

_MIB = 1 << 20
_USABLE_SHARE = 0.9  # of what is free; the rest is for the allocator and for other programs
_TOO_SMALL_TO_QUEUE = 0.02


def free_bytes(device: str) -> int | None:
    """What can still be allocated on a device. None where that is not known."""
    if device.startswith("cuda"):
        import torch

        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(torch.cuda.mem_get_info(device)[0] + cached)
    # Not psutil, which another interpreter may lack.
    limit = cgroup.memory_limit()
    figures = [int(limit.free_mib * _MIB)] if limit and limit.free_mib is not None else []
    with contextlib.suppress(OSError):
        if found := re.search(r"MemAvailable: +(\d+) kB", Path("/proc/meminfo").read_text()):
            figures.append(int(found[1]) * 1024)
    return min(figures, default=None)


def require_room(device: str, needed_bytes: int, what: str, remedy: str) -> None:
    free = free_bytes(device)
    if free is not None and needed_bytes > _USABLE_SHARE * free:
        where = f"memory on {device}" if device.startswith("cuda") else "RAM"
        spare = ", of which a tenth is kept spare" if needed_bytes <= free else ""
        raise gpuwatch.UsageError(
            f"{what} needs {memory(needed_bytes / _MIB)} of {where}, and "
            f"{memory(free / _MIB)} is free{spare}. {remedy}"
        )


@contextlib.contextmanager
def room_for(
    worker: gpuwatch.Worker, needed_bytes: int, what: str, remedy: str, *, device: str | None = None
) -> Iterator[None]:
    """Allocate, and write to, that memory inside the block. It must hold no collective.

    Other hosts wait meanwhile, or each would see the same memory as free.
    """
    device = device or worker.device
    small = needed_bytes < _TOO_SMALL_TO_QUEUE * (free_bytes(device) or 0)
    with contextlib.nullcontext() if small else worker._hooks.allocating():
        require_room(device, needed_bytes, what, remedy)
        yield
