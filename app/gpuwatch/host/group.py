"""Joins a host to its series' process group: NCCL with a GPU per rank, or else gloo."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from gpuwatch.errors import UsageError
from gpuwatch.figures import counted
from gpuwatch.host.collectives import ask_nccl_for_times
from gpuwatch.host.devices import AUTO, import_torch

# The engine stops a stalled group long before this. It only has to outlast a peer's set-up.
_COLLECTIVE_LIMIT = timedelta(minutes=10)
_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


@dataclass(frozen=True)
class Membership:
    rank: int
    size: int
    # How ranks exchange addresses. On one machine, it is an empty file that all of them hold.
    store_fd: int | None
    # On a cluster, it is where rank 0 listens, and `store_fd` is that socket.
    address: tuple[str, int] | None = None


def rank_devices(asked: Sequence[str]) -> list[str] | None:
    """The GPU of each rank that there can be. None on the CPU, which takes any number."""
    cuda = import_torch("--mode rank").cuda
    if set(asked) == {"cpu"} or (list(asked) == [AUTO] and not cuda.is_available()):
        return None
    if not all(each == AUTO or each.startswith("cuda:") for each in asked):
        raise UsageError(
            f"Ranks cannot run on {','.join(asked)}. Use --device cpu, or CUDA devices alone."
        )
    if len(asked) > 1:
        return list(dict.fromkeys(asked))
    first = 0 if asked[0] == AUTO else int(asked[0][5:])
    return [f"cuda:{index}" for index in range(first, cuda.device_count())]


def lack_of_gpus(gpus: list[str] | None, size: int) -> str | None:
    if gpus is None or size <= len(gpus):
        return None
    there = "is" if len(gpus) == 1 else "are"
    return f"NCCL needs a GPU for each rank, and there {there} {counted(len(gpus), 'GPU')} to use"


def refused_sizes(
    rule: Callable[[int], str | None], member: Membership, asked: Sequence[str], largest: int
) -> dict[int, str]:
    """Why each size that cannot run is skipped."""
    gpus = None if member.address else rank_devices(asked)  # a cluster says when it is full
    reasons = {size: lack_of_gpus(gpus, size) or rule(size) for size in range(1, largest + 1)}
    return {size: reason for size, reason in reasons.items() if reason}


def join_group(member: Membership, asked: Sequence[str]) -> str:
    """Wait for all ranks, and give this one's device."""
    gpus = rank_devices(asked)
    if gpus and member.address:  # Ray shows each rank its own card alone
        gpus = gpus[:1] * member.size
    if lack := lack_of_gpus(gpus, member.size):
        raise UsageError(f"Cannot run {member.size} ranks: {lack}. Use fewer, or --device cpu.")
    torch = import_torch("--mode rank")
    distributed = torch.distributed
    if not distributed.is_available():
        raise UsageError("This PyTorch was built without torch.distributed. Install another build.")
    if not member.address:
        # Left alone, both libraries listen on the machine's outside address.
        os.environ.update(GLOO_SOCKET_IFNAME=_LOOPBACK, NCCL_SOCKET_IFNAME=_LOOPBACK)
    # As torchrun sets them, for files that were written for it.
    local_rank = gpus[member.rank][5:] if gpus else "0" if member.address else str(member.rank)
    os.environ.update(
        RANK=str(member.rank),
        LOCAL_RANK=local_rank,
        WORLD_SIZE=str(member.size),
        LOCAL_WORLD_SIZE="1" if member.address else str(member.size),
    )
    device = gpus[member.rank] if gpus else "cpu"
    if gpus:
        torch.cuda.set_device(device)
        ask_nccl_for_times()
    distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if gpus else "gloo",
        store=_store(distributed, member),
        rank=member.rank,
        world_size=member.size,
        timeout=_COLLECTIVE_LIMIT,
    )
    distributed.init_process_group = _already_joined
    return device


def _store(distributed: Any, member: Membership) -> Any:
    """Left to make its own, torch would listen on every address."""
    if member.address is None:
        return distributed.FileStore(f"/dev/fd/{member.store_fd}", member.size)
    return distributed.TCPStore(
        *member.address,
        world_size=member.size,
        is_master=member.rank == 0,
        timeout=_COLLECTIVE_LIMIT,
        master_listen_fd=member.store_fd,
    )


def _already_joined(*_: Any, **__: Any) -> None:
    """A training script makes its own group, which torch refuses where there is one."""
