"""The control: work that holds the GIL from start to end."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

import gpuwatch
from gpuwatch.host.signature import AtLeast


@gpuwatch.workload(unit="iterations")
def pyloop(
    worker: gpuwatch.Worker,
    iterations: Annotated[int, AtLeast(1), "loop turns in a step"] = 100_000,
) -> Callable[[], int]:
    """Integer arithmetic in pure Python, which threads cannot share out under the GIL."""
    worker.items_per_step = iterations

    def step() -> int:
        total = 0
        for number in range(iterations):
            total += number * number
        return total

    return step
