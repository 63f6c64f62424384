"""A session's seconds, averaged into no more moments than a chart can show."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from gpuwatch.analysis.stays import PointKey
from gpuwatch.analysis.tally import Mean
from gpuwatch.records.events import Event, Second

_MOST_MOMENTS = 600


@dataclass
class Moment:
    series: int
    start_s: float
    end_s: float
    means: dict[str, Mean] = field(default_factory=lambda: defaultdict(Mean))

    def value(self, name: str) -> float:
        value = self.means[name].value
        return math.nan if value is None else value


class History:
    def __init__(self, seconds: float) -> None:
        self.moments: list[Moment] = []
        self.moment_s = max(1, math.ceil(seconds / _MOST_MOMENTS))
        self.cards: set[int] = set()
        self.nodes: set[str] = set()
        self._splits: dict[PointKey, Counter[str]] = defaultdict(Counter)

    def take(self, event: Event) -> None:
        if not isinstance(event, Second) or event.seconds <= 0:
            return
        last, start_s = self.moments[-1] if self.moments else None, event.elapsed_s - event.seconds
        if not last or last.series != event.series or start_s - last.start_s > self.moment_s - 0.5:
            self.moments.append(last := Moment(event.series, start_s, event.elapsed_s))
        last.end_s = event.elapsed_s
        for name, value in self._readings(event).items():
            if value is not None:
                last.means[name] += Mean(value * event.seconds, event.seconds)
        for row in event.rows:
            if row.split and row.state == "running":
                shares = {name: share for name, share in vars(row.split).items() if share}
                self._splits[event.series, event.workers].update(shares)

    def split(self, point: PointKey) -> dict[str, float]:
        """For a file whose points hold no split of their own."""
        totals = self._splits[point]
        return {name: total / totals.total() for name, total in totals.items()}

    def _readings(self, second: Second) -> dict[str, float | None]:
        rows, machine = second.rows, second.machine
        # Every rank reports the whole group's steps.
        total = max if any(row.rank is not None for row in rows) else sum
        used = {(second.machines[0].name, second.gpu), *((r.node or "", r.gpu) for r in rows)}
        busy = {
            (node.name, card.index): card.util_pct
            for node in second.machines
            for card in node.gpus.gpus
            if (node.name, card.index) in used and card.util_pct is not None
        }
        self.cards.update(index for _, index in busy)
        self.nodes.update(node.name for node in second.nodes)

        def rate(amount: str) -> float | None:
            """Unknown while a node's batch is late."""
            rates = [second.per_s(row, getattr(row, amount)) for row in rows]
            return None if None in rates else total([0.0, *filter(None, rates)])

        timed = [(row.mean_ms, row.steps) for row in rows if row.mean_ms is not None]
        return {
            "workers": second.workers,
            "items_per_s": rate("items"),
            "steps_per_s": rate("steps"),
            "mean_ms": sum((Mean(ms * steps, steps) for ms, steps in timed), Mean()).value,
            "gpu_pct": sum(busy.values()) / len(busy) if busy else None,
            "cpu_pct": machine.cpu_pct and machine.cpu_pct / machine.cores,
        }
