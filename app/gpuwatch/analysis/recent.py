"""The latencies that the dashboard shows as they are now."""

from __future__ import annotations

from collections import deque

import numpy as np

from gpuwatch.analysis.histogram import MIN_STEPS_FOR_P99, rank_of
from gpuwatch.records.steps import Ints


class Recent:
    """Percentiles of the latest steps: p50 of the last second, p99 of at least a hundred."""

    def __init__(self) -> None:
        self._seconds: deque[Ints] = deque()
        self.p50_ms: float | None = None
        self.p99_ms: float | None = None

    def add(self, latency_ns: Ints) -> None:
        if not len(latency_ns):
            return
        self._seconds.append(np.sort(latency_ns))
        self.p50_ms = float(self._seconds[-1][rank_of(0.5, len(latency_ns))]) / 1e6
        while sum(map(len, self._seconds)) - len(self._seconds[0]) >= MIN_STEPS_FOR_P99:
            self._seconds.popleft()
        pooled = np.sort(np.concatenate(self._seconds))
        enough = len(pooled) >= MIN_STEPS_FOR_P99
        self.p99_ms = float(pooled[rank_of(0.99, len(pooled))]) / 1e6 if enough else None

    def start_afresh(self) -> None:
        self._seconds.clear()
