"""Latencies in a form that merges exactly, takes bounded memory, and is right within 0.1%."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from gpuwatch.records.steps import Ints

MIN_STEPS_FOR_P99 = 100
_BUCKET_WIDTH = 0.002  # in the logarithm


def rank_of(share: float, count: int) -> int:
    """The index of a percentile in sorted values. It is always a value that was measured."""
    return max(0, math.ceil(share * count - 1e-9) - 1)


@dataclass
class Histogram:
    weights: Counter[int] = field(default_factory=Counter)
    count: int = 0
    total_ns: float = 0.0
    min_ns: float = math.inf
    max_ns: float = 0.0

    def add(self, values_ns: Ints, weight: int = 1) -> None:
        """Each value stands for `weight` steps, which is above 1 in a sample."""
        if not len(values_ns):
            return
        buckets = (np.log(np.maximum(values_ns, 1)) / _BUCKET_WIDTH).astype(np.int64)
        if len(buckets) < 200 and weight == 1:
            self.weights.update(buckets.tolist())
        else:
            keys, counts = np.unique(buckets, return_counts=True)
            self.weights.update(dict(zip(keys.tolist(), (counts * weight).tolist(), strict=True)))
        self.count += len(values_ns) * weight
        self.total_ns += float(values_ns.sum()) * weight
        self.min_ns = min(self.min_ns, float(values_ns.min()))
        self.max_ns = max(self.max_ns, float(values_ns.max()))

    def merge(self, other: Histogram) -> None:
        self.weights.update(other.weights)
        self.count += other.count
        self.total_ns += other.total_ns
        self.min_ns = min(self.min_ns, other.min_ns)
        self.max_ns = max(self.max_ns, other.max_ns)

    @property
    def mean_ms(self) -> float | None:
        return self.total_ns / self.count / 1e6 if self.count else None

    @property
    def max_ms(self) -> float | None:
        return self.max_ns / 1e6 if self.count else None

    def percentile_ms(self, share: float) -> float | None:
        below = rank_of(share, self.count)
        for bucket in sorted(self.weights):
            below -= self.weights[bucket]
            if below < 0:
                middle_ns = math.exp((bucket + 0.5) * _BUCKET_WIDTH)
                return min(max(middle_ns, self.min_ns), self.max_ns) / 1e6
        return None
