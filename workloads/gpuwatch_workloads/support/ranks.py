"""A worker's place in its process group."""

from __future__ import annotations

import contextlib
import socket
import zlib
from collections.abc import Iterator

import torch
from torch import distributed
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh

import gpuwatch
from gpuwatch.figures import counted
from gpuwatch_workloads.support.memory import require_room, room_for


def has_peers(worker: gpuwatch.Worker) -> bool:
    """A lone rank runs the plain model, or its wrappers' cost would flatter every speed-up."""
    return worker.world_size > 1


def mesh_of(worker: gpuwatch.Worker) -> DeviceMesh:
    return init_device_mesh(torch.device(worker.device).type, (worker.world_size,))


@contextlib.contextmanager
def room_for_all(
    worker: gpuwatch.Worker, needed_bytes: int, what: str, remedy: str, *, staged_bytes: int = 0
) -> Iterator[None]:
    """`room_for`, where ranks are judged together. All of them must enter it.

    `staged_bytes` is what a worker builds in RAM, whatever its device.
    """
    on_cpu = worker.device == "cpu"
    in_ram = max(needed_bytes, staged_bytes) if on_cpu else staged_bytes
    if not has_peers(worker):
        with room_for(worker, in_ram if on_cpu else needed_bytes, what, remedy):
            require_room("cpu", 0 if on_cpu else in_ram, what, remedy)
            yield
        return
    here = _of_this_machine(in_ram)
    if not on_cpu:
        require_room(worker.device, needed_bytes, f"{what} on rank {worker.rank}", remedy)
    require_room("cpu", sum(here), f"{what} on {counted(len(here), 'rank')}", remedy)
    _of_this_machine(0)  # no rank allocates until all have looked
    yield


def _of_this_machine(value: int) -> list[int]:
    """The values of the ranks that share this one's RAM. Every rank waits here for the others."""
    machine = zlib.crc32(socket.gethostname().encode())
    # Floats, since a mistyped size can overflow 64 bits.
    own = torch.tensor([machine, value], dtype=torch.float64)
    everyone = [torch.empty_like(own) for _ in range(distributed.get_world_size())]
    distributed.all_gather(everyone, own)
    return [int(theirs) for where, theirs in everyone if where == machine]
