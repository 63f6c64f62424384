"""What a recorded session found, without its seconds and steps."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from gpuwatch.records import events
from gpuwatch.records.results import Result
from gpuwatch.store.database import Database
from gpuwatch.store.reader import LOGS, Reader


@dataclass(frozen=True, kw_only=True)
class Overview:
    path: Path
    time: datetime | None  # None if it was killed before anything was written
    command: tuple[str, ...]  # empty for `gpuwatch.sweep`
    max_p99_ms: float | None
    seconds: float
    ended: bool  # False if it was killed, or is still being written
    result: Result  # only the series that have points
    workload: str | None = None  # the first that was asked for


def read_overview(path: Path) -> Overview:
    with Database(path) as database:
        return overview_of(database)


def overview_of(database: Database) -> Overview:
    reader = Reader(database)
    # The ending first: a session that ends during the reading must not pass for whole.
    ended = _first(database, reader, "ended") is not None
    asked = _first(database, reader, "asked")
    facts = reader.facts()
    started = next((each for each in facts if isinstance(each, events.SessionStarted)), None)
    read = next((each for each in facts if isinstance(each, events.EnvironmentRead)), None)
    for number in reader.answers_that_hold(*database.last_ids("answers")):
        reader.event("answers", number)
    measured = tuple(series for _, series in sorted(reader.series.items()) if series.points)
    environment = read.environment if read else {}
    return Overview(
        path=database.path,
        time=started.time if started else None,
        command=started.command if started else (),
        max_p99_ms=started.max_p99_ms if started else None,
        seconds=max(_last_time_s(database, table) for table in LOGS),
        ended=ended,
        result=Result(session=str(database.path), environment=environment, series=measured),
        workload=asked.workload if isinstance(asked, events.Asked) else None,
    )


def _first(database: Database, reader: Reader, kind: str) -> object:
    with database.reading():
        for row in database.select("events", "WHERE kind = ? LIMIT 1", kind, columns="id"):
            return reader.event("events", row["id"])
    return None


def _last_time_s(database: Database, table: str) -> float:
    with database.reading():
        last = database.select(table, "ORDER BY id DESC LIMIT 1", columns="elapsed_s")
        return float(last[0]["elapsed_s"]) if last else 0.0
    readable = database.in_order(table, 0, float("inf"), "id, elapsed_s")
    return max((row["elapsed_s"] for row in readable), default=0.0)
