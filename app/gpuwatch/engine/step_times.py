"""How long a crew's steps take, from which it is judged when one is overdue."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from gpuwatch.engine.worker import WorkerHandle


class StepTimes:
    def __init__(self) -> None:
        self._step_ns, self._beside = 0, 1
        self._warm_up_ns = 0

    def learn(self, workers: Sequence[WorkerHandle]) -> None:
        warm = [each for each in workers if each.fresh and each.warm_since_ns is not None]
        if warm:
            self._step_ns = statistics.median_low(each.step_ns for each in warm)
            self._beside = max(1, sum(each.placed and not each.ended for each in workers))
            # From the first to be warm, since a later worker's warm-up may have been starved.
            self._warm_up_ns = self._warm_up_ns or min(each.slowest_warm_up_ns for each in warm)

    def step_ns(self, count: int) -> int:
        """At worst, more workers make each step longer in proportion."""
        return int(self._step_ns * max(1.0, count / self._beside))

    def warm_up_ns(self, worker: WorkerHandle) -> int:
        """First steps may all queue for one compiler or one lock. 0 once it is warm."""
        return self._warm_up_ns * worker.batch_size if worker.warm_since_ns is None else 0
