"""A run of one worker's finished steps, as columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

UNKNOWN_NS = -1
QUEUE = "queue_ns"  # from the arrival to the start
DEVICE_WAIT = "device_wait_ns"  # from the last launch to the end
DEVICE = "device_ns"  # between CUDA events around the step
PHASE_PREFIX = "phase:"
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Steps:
    """`count` steps, of which the columns hold all or a sample. Times count from the session's."""

    count: int
    ordinal: Ints  # which of the worker's steps each is, from 0
    start_ns: Ints
    end_ns: Ints
    items: Floats
    warm: NDArray[np.bool_]
    durations: Mapping[str, Ints] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ordinal)

    @property
    def sampled(self) -> bool:
        return self.count > len(self)

    @property
    def total_items(self) -> float:
        return float(self.items.sum()) * self.count / len(self)

    @property
    def latency_ns(self) -> Ints:
        """From the arrival where there is one, so that time in the queue is not hidden."""
        took = self.end_ns - self.start_ns
        return took + self.durations[QUEUE].clip(0) if QUEUE in self.durations else took

    def total_ns(self, duration: str) -> float:
        if duration not in self.durations:
            return 0.0
        return float(self.durations[duration].clip(0).sum()) * self.count / len(self)

    def phase_totals_ns(self, where: slice | Ints = _ALL) -> dict[str, float]:
        """Of the steps in the columns, or of some of them."""
        return {
            name.removeprefix(PHASE_PREFIX): float(column[where].clip(0).sum())
            for name, column in self.durations.items()
            if name.startswith(PHASE_PREFIX)
        }

    def at(self, places: Ints, count: int) -> Steps:
        """Some of the steps, standing for `count`."""
        return Steps(
            count,
            self.ordinal[places],
            self.start_ns[places],
            self.end_ns[places],
            self.items[places],
            self.warm[places],
            {name: column[places] for name, column in self.durations.items()},
        )

    def sample(self, most: int) -> Steps:
        """At random, since every n-th step could keep time with a slow step that recurs."""
        if len(self) <= most:
            return self
        chance = np.random.default_rng(int(self.ordinal[0]))
        kept = np.sort(chance.choice(len(self), most, replace=False, shuffle=False))
        return self.at(kept, self.count)

    @staticmethod
    def join(parts: Sequence[Steps]) -> Steps:
        if len(parts) == 1:
            return parts[0]
        names = dict.fromkeys(name for part in parts for name in part.durations)
        return Steps(
            sum(part.count for part in parts),
            np.concatenate([part.ordinal for part in parts]),
            np.concatenate([part.start_ns for part in parts]),
            np.concatenate([part.end_ns for part in parts]),
            np.concatenate([part.items for part in parts]),
            np.concatenate([part.warm for part in parts]),
            {
                name: np.concatenate(
                    [part.durations.get(name, np.full(len(part), UNKNOWN_NS)) for part in parts]
                )
                for name in names
            },
        )
