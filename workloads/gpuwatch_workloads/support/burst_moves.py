"""Deals a batch's activations, or their gradients, to another number of ranks."""

from __future__ import annotations

from typing import Any

import torch
from torch import distributed

import gpuwatch
from gpuwatch_workloads.support.burst_job import Job


class Move:
    """One all-to-all among the ranks of the wider side, which make up `group`."""

    def __init__(
        self, job: Job, worker: gpuwatch.Worker, before: int, after: int, group: Any
    ) -> None:
        self._group = group
        had, gets = job.rows(worker.rank, before), job.rows(worker.rank, after)
        peers = range(max(before, after))
        sent = [[at for at, row in enumerate(had) if row % after == peer] for peer in peers]
        received = [[at for at, row in enumerate(gets) if row % before == peer] for peer in peers]
        self._sent_counts = [len(each) for each in sent]
        self._received_counts = [len(each) for each in received]
        self._send_order = _joined(sent).to(worker.device)
        self._own_order = _joined(received).argsort().to(worker.device)

    def __call__(self, held: torch.Tensor) -> torch.Tensor:
        """Both `held` and the result have no rows on a rank that is idle on that side."""
        received = held.new_empty(len(self._own_order), *held.shape[1:])
        distributed.all_to_all_single(
            received,
            held.index_select(0, self._send_order),
            self._received_counts,
            self._sent_counts,
            group=self._group,
        )
        return received.index_select(0, self._own_order)


def _joined(lists: list[list[int]]) -> torch.Tensor:
    return torch.tensor([each for part in lists for each in part], dtype=torch.long)
