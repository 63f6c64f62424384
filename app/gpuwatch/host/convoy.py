"""Keeps ranks on different machines together, with no message for each step."""

from __future__ import annotations

import threading
import time

from gpuwatch.host.devices import import_torch
from gpuwatch.host.loads import Loop

_BETWEEN_MEETINGS_S = 0.5
_LARGEST_GROWTH = 4


class Convoy(Loop):
    """Twice a second the ranks agree on how many steps to take, or that all will rest."""

    paced = binding = True

    def __init__(self) -> None:
        self._torch = import_torch("--mode rank")
        # Apart from the workload's collectives, and never on a card.
        self._group = self._torch.distributed.new_group(backend="gloo")
        self._agreed = self._left = 0
        self._met_at = time.monotonic()

    def lets_rest(self, wanted: bool) -> bool:
        if self._left:
            return False
        took_s = time.monotonic() - self._met_at
        fitting = self._agreed * min(_BETWEEN_MEETINGS_S / took_s, _LARGEST_GROWTH)
        votes = self._torch.tensor([int(wanted), max(1, int(fitting))], device="cpu")
        distributed = self._torch.distributed
        distributed.all_reduce(votes, distributed.ReduceOp.MIN, self._group)
        all_want, steps = votes.tolist()
        self._agreed = self._left = 0 if all_want else steps
        self._met_at = time.monotonic()
        return bool(all_want)

    def await_step(self, woken: threading.Event) -> int | None:
        self._left -= 1
        return 0
