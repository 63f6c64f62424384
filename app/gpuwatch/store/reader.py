"""Reads a session file back as the events that made it, in bounded memory."""

from __future__ import annotations

import heapq
import json
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import fields, replace
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from gpuwatch.errors import UsageError
from gpuwatch.records import events
from gpuwatch.records.events import Event, Second, SeriesChanged, WorkerRow, WorkerStatus
from gpuwatch.records.evidence import TimeSplit
from gpuwatch.records.readings import GpuProcess, GpuReading, GpuReport, MachineReading
from gpuwatch.records.results import Limit, Point, Series, Usl
from gpuwatch.store import schema
from gpuwatch.store.blocks import Block, unpack

_Record = TypeVar("_Record")
_Row = dict[str, Any]
_PAGE_ROWS = 256  # a long query would lock out a session that is still being written
_BLOB_COLUMNS = ("core_pct", "packed")
_LOGS = ("events", "answers", "seconds")
_SIGNS_OF_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, zlib.error)


def read_events(path: Path, *, with_steps: bool = True) -> Iterator[Event]:
    """Of a session that is still being written, the events up to the start of the reading."""
    if not os.path.isfile(path):  # noqa: PTH113 - Path's raises on a folder that is closed to us
        raise UsageError(f"There is no session file {path}. Check the path.")
    uri = path.absolute().as_uri()
    try:
        # Opening for real finishes a killed writer's transaction, which is for our own files only.
        with (
            suppress(sqlite3.DatabaseError),
            closing(sqlite3.connect(f"{uri}?immutable=1", uri=True)) as untouched,
        ):
            _require_ours(untouched, path)
        with closing(sqlite3.connect(f"{uri}?mode=rw", uri=True, timeout=30)) as database:
            _require_ours(database, path)
            yield from _Reader(database).events(with_steps)
    except UsageError:
        raise
    except (sqlite3.DatabaseError, *_SIGNS_OF_DAMAGE) as error:
        raise UsageError(_complaint(path, error)) from None


def _require_ours(database: sqlite3.Connection, path: Path) -> None:
    (application,) = database.execute("PRAGMA application_id").fetchone()
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if application != schema.APPLICATION_ID:
        raise UsageError(_not_ours(path))
    if version > schema.FORMAT:
        raise UsageError(f"{path} has format {version}, from a newer gpuwatch. Upgrade to it.")


def _not_ours(path: Path) -> str:
    return f"{path} is not a gpuwatch session. Check the path."


def _complaint(path: Path, error: Exception) -> str:
    name = getattr(error, "sqlite_errorname", "")
    if name == "SQLITE_NOTADB":
        return _not_ours(path)
    if name in ("", "SQLITE_CORRUPT", "SQLITE_ERROR"):
        return f"The session {path} is damaged ({error}). Use another copy, if there is one."
    return f"Cannot read the session {path}: {error}. Check the file."


class _Reader:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.row_factory = sqlite3.Row
        # In one query, so that no second is read whose series came too late to be.
        last_ids = ", ".join(f"(SELECT max(id) FROM {table}) AS {table}" for table in _LOGS)
        self._last_ids = dict(database.execute(f"SELECT {last_ids}").fetchone())

    def events(self, with_steps: bool) -> Iterator[Event]:
        facts = {row["name"]: json.loads(row["json"]) for row in self._select("session")}
        if "time" in facts:
            time, command = datetime.fromisoformat(facts["time"]), tuple(facts["command"])
            yield _build(events.SessionStarted, facts | {"time": time, "command": command})
        if "environment" in facts:
            yield _build(events.EnvironmentRead, facts)
        streams: list[Iterator[Any]] = [self._rare(), self._answers(), self._seconds(with_steps)]
        yield from heapq.merge(*streams, key=lambda event: event.elapsed_s)

    def _rare(self) -> Iterator[Any]:
        for row in self._in_order("events"):
            values = json.loads(row["json"]) | {"elapsed_s": row["elapsed_s"]}
            if row["kind"] == "roster":
                values["workers"] = tuple(_build(WorkerStatus, each) for each in values["workers"])
            if kind := schema.EVENT_KINDS.get(row["kind"]):  # later versions may add kinds
                yield _build(kind, values)

    def _answers(self) -> Iterator[SeriesChanged]:
        latest: dict[int, Series] = {}
        for row in self._in_order("answers"):
            series = latest.get(row["series"], Series(series=row["series"]))
            points = {point.workers: point for point in series.points}
            for values in self._select("points", "WHERE answer = ?", row["id"]):
                points[values["workers"]] = _build(Point, values)
            latest[series.series] = replace(
                _build(Series, vars(series) | json.loads(row["settings_json"] or "{}")),
                points=tuple(points[count] for count in sorted(points)),
                best_workers=row["best_workers"],
                usl=_unprefixed(Usl, row, "usl_"),
                limit=_unprefixed(Limit, row, "limit_"),
            )
            yield SeriesChanged(elapsed_s=row["elapsed_s"], series=latest[series.series])

    def _seconds(self, with_steps: bool) -> Iterator[Second]:
        for second in self._in_order("seconds"):
            where = ("WHERE second = ?", second["id"])
            (machine,) = self._select("machine_readings", *where)
            cards = map(_gpu_reading, self._select("gpu_readings", *where))
            blocks = self._select("step_blocks", *where) if with_steps else []
            parts = {
                "machine": _build(MachineReading, machine | {"core_pct": (*machine["core_pct"],)}),
                "gpus": GpuReport(tuple(cards), machine["gpu_problem"], machine["gpu_driver"]),
                "rows": tuple(map(_worker_row, self._select("worker_rows", *where))),
                "steps": {row["worker"]: unpack(_build(Block, row)) for row in blocks},
            }
            yield _build(Second, second | parts)

    def _in_order(self, table: str) -> Iterator[_Row]:
        last_id = 0
        page = f"WHERE id > ? AND id <= ? ORDER BY id LIMIT {_PAGE_ROWS}"
        while rows := self._select(table, page, last_id, self._last_ids[table]):
            yield from rows
            last_id = rows[-1]["id"]

    def _select(self, table: str, clause: str = "", *values: object) -> list[_Row]:
        rows = self._database.execute(f"SELECT * FROM {table} {clause}", values).fetchall()
        return [_decoded(dict(row)) for row in rows]


def _decoded(row: _Row) -> _Row:
    for name, value in row.items():
        if value is None:
            continue
        if name in schema.JSON_COLUMNS:
            row[name] = json.loads(value)
        elif name in schema.BOOL_COLUMNS:
            row[name] = bool(value)
        elif type(value) is bytes and name not in _BLOB_COLUMNS:  # text that is not valid Unicode
            row[name] = value.decode(errors="surrogatepass")
    return row


def _build(kind: type[_Record], values: _Row) -> _Record:
    """A field that an older file lacks keeps its default."""
    names = kind.__dataclass_fields__  # type: ignore[attr-defined]
    return kind(**{name: values[name] for name in names if name in values})


def _unprefixed(kind: type[_Record], row: _Row, prefix: str) -> _Record | None:
    values = {name.removeprefix(prefix): row[name] for name in row if name.startswith(prefix)}
    return None if None in values.values() else _build(kind, values)


def _gpu_reading(row: _Row) -> GpuReading:
    if row.get("processes") is not None:
        row["processes"] = tuple(_build(GpuProcess, each) for each in row["processes"])
    return _build(GpuReading, row | {"index": row["gpu"]})


def _worker_row(row: _Row) -> WorkerRow:
    permille = {each.name: row.get(f"{each.name}_permille") for each in fields(TimeSplit)}
    shares = {name: None if value is None else value / 1000 for name, value in permille.items()}
    split = None if shares["running"] is None else _build(TimeSplit, shares)
    return _build(WorkerRow, row | {"split": split})
