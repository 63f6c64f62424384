"""Reads a session file back as the events that made it, in bounded memory."""

from __future__ import annotations

import heapq
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, replace
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar, get_args

from gpuwatch.records import events
from gpuwatch.records.events import Event, Second, SeriesChanged, WorkerRow
from gpuwatch.records.evidence import TimeSplit
from gpuwatch.records.readings import GpuProcess, GpuReading, GpuReport, MachineReading, NodeReading
from gpuwatch.records.results import Limit, LimitKind, Point, PointStatus, Series, Usl
from gpuwatch.records.steps import Steps
from gpuwatch.store import schema
from gpuwatch.store.blocks import Block, unpack
from gpuwatch.store.database import Database, Row
from gpuwatch.store.restoring import restored

_Record = TypeVar("_Record")
LOGS = ("events", "answers", "seconds")  # the tables in time order. At a tie, in this order
_SHARES = {each.name: f"{each.name}_permille" for each in fields(TimeSplit)}
_STATUSES, _LIMIT_KINDS = set(get_args(PointStatus)), {None, *get_args(LimitKind)}
_LAST_WORDS = """
    SELECT max(id) FROM answers WHERE id <= ?1 GROUP BY series
    UNION SELECT id FROM answers WHERE id <= ?1 AND settings_json IS NOT NULL
    UNION SELECT max(answer) FROM points JOIN answers ON id = answer WHERE answer <= ?1
        GROUP BY series, workers
    ORDER BY 1
"""
_LATEST = """
    WHERE workers = ?2 AND answer < ?3 AND (SELECT series FROM answers WHERE id = answer) = ?1
    ORDER BY answer DESC LIMIT 1
"""


def read_events(path: Path, *, with_steps: bool = True) -> Iterator[Event]:
    """Of a session that is still being written, the events up to the start of the reading."""
    with Database(path) as database:
        reader = Reader(database, with_steps=with_steps)
        streams = [
            reader.events(table, database.in_order(table, 0, last_id))
            for table, last_id in zip(LOGS, database.last_ids(*LOGS), strict=True)
        ]
        yield from reader.facts()
        yield from heapq.merge(*streams, key=lambda event: event.elapsed_s)


class Reader:
    """Makes events of rows. An answer's row holds only what changed, so those come in order."""

    def __init__(self, database: Database, *, with_steps: bool = True) -> None:
        self.series: dict[int, Series] = {}
        self._database = database
        self._cards: dict[int, Row] = {}
        self._with_steps = with_steps
        builders: list[Callable[[Row], Any]] = [_rare, self._answer, self._second]
        self._builders = dict(zip(LOGS, builders, strict=True))

    def facts(self) -> list[Event]:
        found: list[Event] = []
        with self._database.reading():
            facts = {row["name"]: row["json"] for row in self._database.select("session", "")}
            facts = {name: json.loads(text) for name, text in facts.items()}
            if "time" in facts:
                facts["time"] = datetime.fromisoformat(facts["time"])
                facts["command"] = tuple(facts["command"])
                found.append(_build(events.SessionStarted, facts))
            if "environment" in facts:
                found.append(_build(events.EnvironmentRead, facts))
        return found

    def events(self, table: str, rows: Iterable[Row]) -> Iterator[Any]:
        for row in rows:
            event = None
            with self._database.reading():
                event = self._builders[table](row)
            if event:
                yield event

    def event(self, table: str, number: int) -> Any:
        """None if it is damaged, or of a kind that a later version has added."""
        with self._database.reading():
            (row,) = self._database.select(table, "WHERE id = ?", number)
            return self._builders[table](row)
        return None

    def answers_that_hold(self, last_id: float) -> list[int]:
        """The answers up to this one that have the last word on something."""
        with self._database.reading():
            return [number for (number,) in self._database.query(_LAST_WORDS, last_id)]
        return [row["id"] for row in self._database.in_order("answers", 0, last_id, "id")]

    def steps(self, second: int, worker: int | None = None) -> dict[int, Steps]:
        clause = "WHERE second = ?1 AND (?2 IS NULL OR worker = ?2)"
        with self._database.reading():
            blocks = self._database.select("step_blocks", clause, second, worker)
            return {row["worker"]: unpack(_build(Block, row)) for row in blocks}
        return {}

    def _answer(self, row: Row) -> SeriesChanged:
        series = self.series.get(row["series"], Series(series=row["series"]))
        points = {point.workers: point for point in series.points}
        for values in self._database.select("points", "WHERE answer = ?", row["id"]):
            points[values["workers"]] = _build(Point, values)
        if (best := row["best_workers"]) not in (None, *points):  # its answer was passed over
            for values in self._database.select("points", _LATEST, series.series, best, row["id"]):
                points[best] = _build(Point, values)
        statuses = {point.status for point in points.values()}
        if statuses - _STATUSES or row["limit_kind"] not in _LIMIT_KINDS:
            raise ValueError("an answer holds an unknown word")
        if self._database.salvage and best not in (None, *points):
            raise ValueError("the best point is lost")
        self.series[series.series] = replace(
            _build(Series, vars(series) | json.loads(row["settings_json"] or "{}")),
            points=tuple(points[count] for count in sorted(points)),
            best_workers=row["best_workers"],
            usl=_unprefixed(Usl, row, "usl_"),
            limit=_unprefixed(Limit, row, "limit_"),
        )
        return SeriesChanged(elapsed_s=row["elapsed_s"], series=self.series[series.series])

    def _second(self, second: Row) -> Second:
        select, where = self._database.select, ("WHERE second = ?", second["id"])
        nodes = [self._node(row) for row in select("machine_readings", *where)]
        parts = {
            "machine": nodes[0].machine,
            "gpus": nodes[0].gpus,
            "nodes": tuple(node for node in nodes if node.name),
            "rows": tuple(map(_worker_row, select("worker_rows", *where))),
            "steps": self.steps(second["id"]) if self._with_steps else {},
        }
        return _build(Second, second | parts)

    def _node(self, row: Row) -> NodeReading:
        where = ("WHERE second = ? AND node = ?", row["second"], row["node"])
        gpus = GpuReport(problem="The cards' readings of this second are damaged.")
        with self._database.reading():
            cards = map(self._gpu_reading, self._database.select("gpu_readings", *where))
            gpus = GpuReport(tuple(cards), row["gpu_problem"], row["gpu_driver"])
        machine = _build(MachineReading, row | {"core_pct": (*row["core_pct"],)})
        return NodeReading(row.get("node_name") or "", machine, gpus)

    def _gpu_reading(self, row: Row) -> GpuReading:
        if row.get("processes") is not None:
            row["processes"] = tuple(_build(GpuProcess, each) for each in row["processes"])
        if card := row.get("card"):  # or else the row has the card's name and UUID itself
            if card not in self._cards:
                (self._cards[card],) = self._database.select("cards", "WHERE id = ?", card)
            row |= self._cards[card]
        return _build(GpuReading, row | {"index": row["gpu"]})


def _rare(row: Row) -> Any:
    if not (kind := schema.EVENT_KINDS.get(row["kind"])):  # later versions may add kinds
        return None
    return restored(kind, json.loads(row["json"]) | {"elapsed_s": row["elapsed_s"]})


def _build(kind: type[_Record], values: Row) -> _Record:
    """A field that an older file lacks keeps its default."""
    names = kind.__dataclass_fields__  # type: ignore[attr-defined]
    return kind(**{name: values[name] for name in names if name in values})


def _unprefixed(kind: type[_Record], row: Row, prefix: str) -> _Record | None:
    values = {name.removeprefix(prefix): row[name] for name in row if name.startswith(prefix)}
    return None if None in values.values() else _build(kind, values)


def _worker_row(row: Row) -> WorkerRow:
    permille = {name: row.get(column) for name, column in _SHARES.items()}
    shares = {name: None if value is None else value / 1000 for name, value in permille.items()}
    split = None if shares["running"] is None else _build(TimeSplit, shares)
    return _build(WorkerRow, row | {"split": split})
