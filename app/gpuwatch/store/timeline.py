"""When each row of a session happened, so that any stretch of it can be read at once."""

from __future__ import annotations

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpuwatch.records.events import Asked, Logged
from gpuwatch.store.database import Database, Row
from gpuwatch.store.reader import LOGS, Reader

_COLUMNS = {"events": ", kind", "answers": "", "seconds": ", series"}
_LONGEST_SESSION_S = 1e9


class Place(NamedTuple):
    """How many rows of each of the `LOGS` lie before a moment."""

    events: int = 0
    answers: int = 0
    seconds: int = 0


@dataclass
class Index:
    ids: list[int] = field(default_factory=list)
    times_s: list[float] = field(default_factory=list)  # never falling, though the rows' own may
    labels: list[Any] = field(default_factory=list)  # an event's kind, or a second's series


class Timeline:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.reader = Reader(database)
        self.events, self.answers, self.seconds = self._indexes = Index(), Index(), Index()
        self.asked: list[tuple[float, Asked]] = []
        self.log_totals = [(0, 0)]  # lines and problems, before each of `events`
        self.ended = False
        self._closing_s = float("inf")
        self._version: object = None
        self.refresh()

    @property
    def end_s(self) -> float:
        return max((index.times_s[-1] for index in self._indexes if index.ids), default=0.0)

    @property
    def seconds_shown(self) -> int:
        return bisect_left(self.seconds.times_s, self._closing_s)

    def refresh(self) -> None:
        """Take in what has been written since."""
        if (version := self.database.version()) == self._version:
            return
        last_ids = self.database.last_ids(*LOGS)
        for table, index, last_id in zip(LOGS, self._indexes, last_ids, strict=True):
            after, columns = index.ids[-1] if index.ids else 0, f"id, elapsed_s{_COLUMNS[table]}"
            for row in self.database.in_order(table, after, last_id, columns):
                with self.database.reading():
                    self._add(table, index, row)
        if self.database.damage:
            self._drop_lost_seconds()
        if self.ended:
            self._closing_s = self._find_closing_s()
        self._version = version

    def place_at(self, time_s: float) -> Place:
        return Place(*(bisect_right(index.times_s, time_s) for index in self._indexes))

    def between(self, start: Place, stop: Place) -> Iterator[Any]:
        return self.read(*map(range, start, stop))

    def read(self, *rows: Iterable[int]) -> Iterator[Any]:
        """The events at these positions of each index, in the order of `read_events`."""
        keys = [
            [(index.times_s[at], table, at) for at in positions]
            for table, (index, positions) in enumerate(zip(self._indexes, rows, strict=True))
        ]
        for time_s, table, at in heapq.merge(*keys):
            index = self._indexes[table]
            of_workers = index is self.seconds or index.labels[at] == "roster"
            if of_workers and time_s >= self._closing_s:
                continue
            if event := self.reader.event(LOGS[table], index.ids[at]):
                yield event

    def _add(self, table: str, index: Index, row: Row) -> None:
        if not row["elapsed_s"] < _LONGEST_SESSION_S:
            raise ValueError("a time is out of range")
        time_s = max(row["elapsed_s"], index.times_s[-1] if index.ids else 0.0)
        label = row.get("kind", row.get("series"))
        if table == "events":
            lines, problems = self.log_totals[-1]
            event = self.reader.event(table, row["id"]) if label in ("asked", "log") else None
            if isinstance(event, Asked):
                self.asked.append((time_s, event))
            elif isinstance(event, Logged):
                lines += event.text.count("\n") + 1
                if event.level in ("warning", "error"):
                    label, problems = "problem", problems + 1
            self.log_totals.append((lines, problems))
            self.ended |= label == "ended"
        index.ids.append(row["id"])
        index.times_s.append(time_s)
        index.labels.append(label)

    def _drop_lost_seconds(self) -> None:
        """A file that was cut off still lists seconds whose readings went with its end."""
        seconds = self.seconds
        while seconds.ids and not self.reader.event("seconds", seconds.ids[-1]):
            del seconds.ids[-1], seconds.times_s[-1], seconds.labels[-1]

    def _find_closing_s(self) -> float:
        """When quitting began to end the workers. A replay stops short of that empty screen."""
        closing_s = float("inf")
        for at in reversed(range(len(self.events.ids))):
            if self.events.labels[at] == "asked":
                break
            if self.events.labels[at] == "roster":
                roster = self.reader.event("events", self.events.ids[at])
                if roster and roster.workers and all(w.state != "stopping" for w in roster.workers):
                    break
                closing_s = self.events.times_s[at]
        return closing_s
