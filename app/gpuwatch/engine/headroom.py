"""How many workers fit in the memory that is free."""

from __future__ import annotations

from collections.abc import Sequence

from gpuwatch.figures import memory
from gpuwatch.records.results import Point
from gpuwatch.sensors.machine import free_ram_mib

_USABLE_SHARE = 0.8
_MARGIN = 1.2


def lack_of_ram(host_mib: float, new_hosts: int) -> str | None:
    free_mib = free_ram_mib()
    if free_mib is None or free_mib >= _MARGIN * host_mib * new_hosts:
        return None
    return (
        f"Not started: a process takes {memory(host_mib)}, and {memory(free_mib)} is free. "
        "Use fewer workers, or threads."
    )


def most_workers(
    points: Sequence[Point], running: int, free_gpu_mib: float | None, *, sharing: bool
) -> int | None:
    """From what each worker has added so far. None where nothing is known to limit them.

    With `sharing`, further workers reuse an unknown part of the first one's memory.
    """
    kinds = (
        ({point.workers: point.memory_mib for point in points}, free_ram_mib()),
        ({point.workers: point.gpu_mem_mib for point in points}, free_gpu_mib),
    )
    rooms = [
        running + int(_USABLE_SHARE * free_mib / each_mib)
        for used_mib, free_mib in kinds
        if free_mib is not None and (each_mib := _mib_per_worker(used_mib, sharing)) > 0
    ]
    return min(rooms, default=None)


def _mib_per_worker(used_mib: dict[int, float | None], sharing: bool) -> float:
    known = sorted((count, mib) for count, mib in used_mib.items() if mib is not None)
    if len(known) > 1:
        return (known[-1][1] - known[0][1]) / (known[-1][0] - known[0][0])
    return known[0][1] / known[0][0] if known and not sharing else 0.0
