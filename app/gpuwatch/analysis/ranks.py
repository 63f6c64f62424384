"""From each rank's steps and waits to the group's."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from gpuwatch.records.steps import QUEUE, Steps

_NOTABLE_LAG = 0.15  # of the time; less is within the error of the sampled waits


def group_steps(ranks: Sequence[Steps]) -> Steps | None:
    """The steps that all have finished, each once, and as long as its slowest rank took."""
    common = functools.reduce(np.intersect1d, (each.ordinal for each in ranks))
    if not len(common):
        return None
    count = int(common[-1] - common[0]) + 1
    parts = [each.at(np.searchsorted(each.ordinal, common), count) for each in ranks]
    end_ns = np.max([each.end_ns for each in parts], axis=0)
    # Not from the earliest start, which may be on another node's clock.
    start_ns = end_ns - np.max([each.end_ns - each.start_ns for each in parts], axis=0)
    durations = {}
    for name in dict.fromkeys(name for each in parts for name in each.durations):
        columns = [each.durations[name] for each in parts if name in each.durations]
        durations[name] = np.mean(columns, axis=0).astype(np.int64)
    if QUEUE in parts[0].durations:  # rank 0 takes the arrivals
        durations[QUEUE] = (parts[0].durations[QUEUE] - (parts[0].start_ns - start_ns)).clip(0)
    return Steps(
        count=count,
        ordinal=common,
        start_ns=start_ns,
        end_ns=end_ns,
        items=parts[0].items,
        warm=np.all([each.warm for each in parts], axis=0),
        durations=durations,
    )


class GroupSteps:
    """Holds each rank's steps until the others have finished them too."""

    def __init__(self) -> None:
        self._waiting: dict[int, Steps] = {}

    def add(self, by_rank: Sequence[Sequence[Steps]]) -> Steps | None:
        for rank, fresh in enumerate(by_rank):
            if fresh:
                held = [self._waiting[rank]] if rank in self._waiting else []
                self._waiting[rank] = Steps.join([*held, *fresh])
        if len(self._waiting) < len(by_rank):
            return None
        merged = group_steps([self._waiting[rank] for rank in range(len(by_rank))])
        reached = min(each.ordinal[-1] for each in self._waiting.values())
        self._waiting = {
            rank: steps.at(ahead, len(ahead))
            for rank, steps in self._waiting.items()
            if len(ahead := np.flatnonzero(steps.ordinal > reached))
        }
        return merged


def straggler(waiting_shares: Mapping[int, float]) -> int | None:
    """The rank that the others wait for. In a collective all end together, but it waits least."""
    if len(waiting_shares) < 2:
        return None
    slowest, *others = sorted(waiting_shares, key=waiting_shares.__getitem__)
    lag = statistics.median(waiting_shares[each] for each in others) - waiting_shares[slowest]
    return slowest if lag >= _NOTABLE_LAG else None
