"""Steps for a process group. Files named in them are in the current folder."""

import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

import gpuwatch
from gpuwatch.host.hooks import allows_ranks

# As a script written for torchrun begins.
dist.init_process_group("gloo")
RANK = int(os.environ["RANK"])


def _even(params, ranks):
    return None if params["heads"] % ranks == 0 else f"{params['heads']} heads do not divide"


@gpuwatch.workload(unit="samples")
@allows_ranks(_even)
def train(worker, heads: int = 4, ms: float = 20, last_rank_ms: float = 0):
    """Sleeps its share, then sums the ranks. A file named after a mishap makes the last have it."""
    last = worker.rank == worker.world_size - 1
    worker.items_per_step = 8
    Path(f"rank-{RANK}-of-{dist.get_world_size()}").write_text(str(os.getpid()))

    def step():
        with worker.phase("compute"):
            time.sleep((ms / worker.world_size + last * last_rank_ms) / 1000)
        if last and Path("raise").exists():
            raise ValueError("bad batch")
        while last and Path("hang").exists():
            time.sleep(0.05)
        total = torch.tensor([worker.rank + 1.0])
        dist.all_reduce(total)
        assert total == worker.world_size * (worker.world_size + 1) / 2

    return step


@gpuwatch.workload
def chatty(worker, values: int = 4_000_000):
    """Little work, and a large sum."""
    gradients = torch.zeros(values, device=worker.device)

    def step():
        time.sleep(0.004 / worker.world_size)
        if worker.world_size > 1:
            dist.all_reduce(gradients)

    return step
