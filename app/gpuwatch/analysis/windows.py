"""Cuts the workers' steps into windows of wall time."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpuwatch.analysis.histogram import Histogram
from gpuwatch.records.steps import Ints, Steps


@dataclass
class Window:
    seconds: float = 0.0
    steps: float = 0.0  # with the steps that straddle its edges shared out
    items: float = 0.0
    latency: Histogram = field(default_factory=Histogram)  # of the steps that ended in it
    service_ns: float = 0.0  # their latency without the time in a queue
    sampled: bool = False
    phases_ns: dict[str, float] = field(default_factory=dict)  # summed over the same steps

    @property
    def items_per_s(self) -> float:
        return self.items / self.seconds

    @property
    def mean_service_s(self) -> float:
        return self.service_ns / self.latency.count / 1e9 if self.latency.count else 0.0

    def merge(self, other: Window) -> None:
        self.seconds += other.seconds
        self.steps += other.steps
        self.items += other.items
        self.latency.merge(other.latency)
        self.service_ns += other.service_ns
        self.sampled |= other.sampled
        self.add_phases(other.phases_ns)

    def add_phases(self, totals_ns: dict[str, float], weight: int = 1) -> None:
        for name, total_ns in totals_ns.items():
            self.phases_ns[name] = self.phases_ns.get(name, 0.0) + total_ns * weight

    @property
    def phases_ms(self) -> dict[str, float] | None:
        count = self.latency.count
        return {name: ns / count / 1e6 for name, ns in self.phases_ns.items() if count} or None

    @classmethod
    def of(cls, windows: Iterable[Window]) -> Window:
        total = cls()
        for window in windows:
            total.merge(window)
        return total


class _Progress(NamedTuple):
    time_ns: float
    steps: float
    items: float


class WorkDone:
    """One worker's steps and items up to any moment, rising evenly through each step."""

    def __init__(self, from_ns: int) -> None:
        self._from_ns = from_ns
        self._pending: deque[Steps] = deque()  # each is kept until all its steps have ended
        self._before: _Progress | None = None  # at the end of the steps before those
        self._credited: _Progress | None = None
        self._counted_to_ns = from_ns

    def add(self, steps: Steps) -> None:
        self._pending.append(steps)

    def has_step_by(self, edge_ns: int) -> bool:
        spans = (self._ended(steps, edge_ns) for steps in self._pending)
        return any(span.stop > span.start for span in spans)

    def _ended(self, steps: Steps, edge_ns: int) -> slice:
        return slice(*steps.end_ns.searchsorted((self._counted_to_ns, edge_ns), "right").tolist())

    def credit(self, window: Window, edge_ns: int) -> list[Ints]:
        """Give the window all that was done up to its edge and is not yet credited.

        Gives the latencies to add to it: adding all workers' at once is far cheaper.
        """
        if not self._pending:
            return []
        latencies = [self._tally(window, steps, edge_ns) for steps in self._pending]
        before = self._credited or self._advance(self._from_ns)
        self._credited = after = self._advance(edge_ns)
        window.steps += after.steps - before.steps
        window.items += after.items - before.items
        self._counted_to_ns = edge_ns
        return [each for each in latencies if each is not None]

    def _tally(self, window: Window, steps: Steps, edge_ns: int) -> Ints | None:
        span = self._ended(steps, edge_ns)
        if span.start == span.stop:
            return None
        ended: slice | Ints = span
        if not steps.warm[span].all():
            ended = np.flatnonzero(steps.warm[span]) + span.start
        weight = round(steps.count / len(steps))
        window.service_ns += float((steps.end_ns - steps.start_ns)[ended].sum()) * weight
        window.add_phases(steps.phase_totals_ns(ended), weight)
        window.sampled |= steps.sampled
        if weight == 1:
            return steps.latency_ns[ended]
        window.latency.add(steps.latency_ns[ended], weight)
        return None

    def _advance(self, time_ns: int) -> _Progress:
        """The progress at a moment, after which no earlier one can be asked for."""
        while self._pending:
            steps = self._pending[0]
            before = self._before or _Progress(steps.start_ns[0], int(steps.ordinal[0]), 0.0)
            ended = int(steps.end_ns.searchsorted(time_ns, "right"))
            last = _after(steps, ended - 1, before) if ended else before
            if ended == len(steps):
                self._before = last
                self._pending.popleft()
                continue
            end = _after(steps, ended, before)
            start = _Progress(steps.start_ns[ended], end.steps - 1, end.items - steps.items[ended])
            # Steps that a sample left out are spread over the gap before the next one.
            return _between(time_ns, *((start, end) if time_ns > start.time_ns else (last, start)))
        assert self._before
        return self._before


def _after(steps: Steps, at: int, before: _Progress) -> _Progress:
    done = int(steps.ordinal[at]) + 1
    items = float(steps.items[: at + 1].sum())
    if left_out := done - before.steps - (at + 1):
        items += left_out * float(steps.items.mean())
    return _Progress(int(steps.end_ns[at]), done, before.items + items)


def _between(time_ns: int, first: _Progress, second: _Progress) -> _Progress:
    share = min(max((time_ns - first.time_ns) / max(second.time_ns - first.time_ns, 1), 0.0), 1.0)
    return _Progress(*(float(a + share * (b - a)) for a, b in zip(first, second, strict=True)))
