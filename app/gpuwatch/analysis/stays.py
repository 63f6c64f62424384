"""Sorts a recorded session's steps by the point that they belong to."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpuwatch.analysis.histogram import Histogram
from gpuwatch.records.events import Asked, Event, Roster, Second, Visited

PointKey = tuple[int, int]  # the series and the count
_AT_WORK = ("running", "stalled")


@dataclass
class _Stay:
    point: PointKey
    start_s: float
    end_s: float = math.inf
    latency: Histogram = field(default_factory=Histogram)


class Stays:
    """Each unbroken time in which just the workers asked for were at work, and its warm steps.

    Where a point's visits were recorded, they are its stays: they leave out what the point does.
    """

    def __init__(self, visits: Sequence[Visited] = ()) -> None:
        self._visits = [
            _Stay((each.series, each.workers), each.from_s, each.to_s) for each in visits
        ]
        self._visited = {stay.point for stay in self._visits}
        self._asked: Asked | None = None
        self._roster: Roster | None = None
        self._awaiting_steps: list[_Stay] = []
        self._all: list[_Stay] = []

    def take(self, event: Event) -> None:
        if isinstance(event, Asked):
            self._asked = event
            self._follow(event.elapsed_s)
        elif isinstance(event, Roster):
            self._roster = event
            self._follow(event.elapsed_s)
        elif isinstance(event, Second):
            self._credit(event)

    def latencies(self) -> dict[PointKey, list[Histogram]]:
        """One histogram for each stay at a point."""
        by_point = defaultdict(list)
        for stay in (*self._visits, *self._all):
            if stay.latency.count:
                by_point[stay.point].append(stay.latency)
        return dict(by_point)

    def _follow(self, now_s: float) -> None:
        point = self._point_at_work()
        if self._all and (last := self._all[-1]).end_s == math.inf:
            if last.point == point:
                return
            last.end_s = now_s
        if point and point not in self._visited:
            self._all.append(_Stay(point, now_s))
            self._awaiting_steps.append(self._all[-1])

    def _point_at_work(self) -> PointKey | None:
        asked, roster = self._asked, self._roster
        if not asked or not roster or asked.paused or asked.series != roster.series:
            return None
        states = [worker.state in _AT_WORK for worker in roster.workers]
        return (asked.series, asked.workers) if states == [True] * asked.workers else None

    def _credit(self, second: Second) -> None:
        first_s = min((each.end_ns[0] / 1e9 for each in second.steps.values()), default=math.inf)
        visits = [v for v in self._visits if v.end_s >= first_s and v.start_s <= second.elapsed_s]
        for stay in (*visits, *self._awaiting_steps):
            for steps in second.steps.values() if stay.point[0] == second.series else ():
                from_ns = steps.end_ns if stay.point in self._visited else steps.start_ns
                inside = (from_ns >= stay.start_s * 1e9) & (steps.end_ns <= stay.end_s * 1e9)
                weight = round(steps.count / len(steps))
                stay.latency.add(steps.latency_ns[inside & steps.warm], weight)
        self._awaiting_steps = [s for s in self._awaiting_steps if s.end_s >= second.elapsed_s]
