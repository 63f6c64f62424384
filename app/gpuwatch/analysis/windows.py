"""Cuts the workers' steps into windows of wall time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from gpuwatch.analysis.histogram import Histogram
from gpuwatch.records.steps import Floats, Steps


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


class WorkDone:
    """One worker's steps and items up to any moment, rising evenly through each step."""

    def __init__(self, from_ns: int) -> None:
        self._from_ns = from_ns
        self._knots: list[Floats] = []  # rows: time, steps, items
        self._items = 0.0
        self._next_ordinal: int | None = None
        self._credited: tuple[float, float] | None = None
        self._uncounted: list[Steps] = []
        self._counted_to_ns = from_ns

    def add(self, steps: Steps) -> None:
        if self._next_ordinal is None:
            self._next_ordinal = int(steps.ordinal[0])
        skipped = np.diff(steps.ordinal, prepend=self._next_ordinal - 1) - 1
        items_after = self._items + np.cumsum(steps.items + skipped * steps.items.mean())
        knots = np.empty((3, 2 * len(steps)))
        knots[:, 0::2] = steps.start_ns, steps.ordinal, items_after - steps.items
        knots[:, 1::2] = steps.end_ns, steps.ordinal + 1, items_after
        self._knots.append(knots)
        self._items, self._next_ordinal = float(items_after[-1]), int(steps.ordinal[-1]) + 1
        self._uncounted.append(steps)

    def has_step_by(self, edge_ns: int) -> bool:
        return any(
            bool(((steps.end_ns > self._counted_to_ns) & (steps.end_ns <= edge_ns)).any())
            for steps in self._uncounted
        )

    def credit(self, window: Window, edge_ns: int) -> None:
        """Give the window all that was done up to its edge and is not yet credited."""
        if not self._knots:
            return
        knots = np.concatenate(self._knots, axis=1)
        before = self._credited or _at(knots, self._from_ns)
        self._credited = after = _at(knots, edge_ns)
        window.steps += after[0] - before[0]
        window.items += after[1] - before[1]
        self._knots = [knots[:, max(0, int(np.searchsorted(knots[0], edge_ns)) - 1) :]]
        for steps in self._uncounted:
            ended = (steps.end_ns > self._counted_to_ns) & (steps.end_ns <= edge_ns) & steps.warm
            weight = round(steps.count / len(steps))
            window.latency.add(steps.latency_ns[ended], weight)
            window.service_ns += float((steps.end_ns - steps.start_ns)[ended].sum()) * weight
            window.add_phases(steps.phase_totals_ns(ended), weight)
            window.sampled |= steps.sampled
        self._uncounted = [steps for steps in self._uncounted if steps.end_ns[-1] > edge_ns]
        self._counted_to_ns = edge_ns


def _at(knots: Floats, time_ns: int) -> tuple[float, float]:
    times, steps, items = knots
    return float(np.interp(time_ns, times, steps)), float(np.interp(time_ns, times, items))
