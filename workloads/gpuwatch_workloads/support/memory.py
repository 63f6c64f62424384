"""Refuses a size that does not fit, before the machine swaps or kills anything."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import gpuwatch
from gpuwatch.figures import memory
from gpuwatch.host.free_ram import free_ram_bytes

_MIB = 1 << 20
_USABLE_SHARE = 0.9  # of what is free; the rest is for the allocator and for other programs
_TOO_SMALL_TO_QUEUE = 0.02


def free_bytes(device: str) -> int | None:
    """What can still be allocated on a device. None where that is not known."""
    if device.startswith("cuda"):
        import torch

        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(torch.cuda.mem_get_info(device)[0] + cached)
    return free_ram_bytes()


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
def room_for(worker: gpuwatch.Worker, needed_bytes: int, what: str, remedy: str) -> Iterator[None]:
    """Allocate, and write to, that memory inside the block. It must hold no collective.

    Other hosts wait meanwhile, or each would see the same memory as free.
    """
    device = worker.device
    small = needed_bytes < _TOO_SMALL_TO_QUEUE * (free_bytes(device) or 0)
    with contextlib.nullcontext() if small else worker._hooks.allocating():
        require_room(device, needed_bytes, what, remedy)
        yield
