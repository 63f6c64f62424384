"""Times work that a device finishes late, and that ranks do together."""

from __future__ import annotations

import time

import torch
from torch import distributed


def largest(value: float) -> float:
    """Over the ranks, which all wait here for one another."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return value
    values = torch.tensor([value], dtype=torch.float64)
    distributed.all_reduce(values, distributed.ReduceOp.MAX)
    return values.item()


class Clock:
    def __init__(self, device: str) -> None:
        self._synchronize = torch.get_device_module(device).synchronize
        self._started = self._stopped = 0.0

    def start(self) -> None:
        self._synchronize()
        largest(0)  # a rank that comes late would be timed as its peers' collective
        self._started = time.perf_counter()

    def stop(self) -> None:
        self._synchronize()
        self._stopped = time.perf_counter()

    def read_ms(self) -> float:
        """The slowest rank's time."""
        return largest((self._stopped - self._started) * 1000)
