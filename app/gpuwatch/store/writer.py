"""Writes events to the session file, a batch to a transaction."""

from __future__ import annotations

import functools
import json
import os
import re
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from gpuwatch.analysis.secrets import Redactor
from gpuwatch.records import events
from gpuwatch.records.events import Event, Logged, Second, SeriesChanged
from gpuwatch.records.readings import GpuReport, MachineReading
from gpuwatch.records.results import Series
from gpuwatch.store import schema
from gpuwatch.store.blocks import pack

MAX_OUTPUT_CHARACTERS = 2_000_000
_CHARACTERS_AROUND_A_LINE = 80  # or a flood of empty lines would never reach the limit
_ANSWER_FIELDS = ("series", "points", "usl", "best_workers", "limit")
_OUR_OWN_WORDS = ("mode", "level")  # even if a weak password happens to be one
_KIND_NAMES = {kind: name for name, kind in schema.EVENT_KINDS.items()}
_WAIT_FOR_READERS_S = 600
_PAGE_BYTES = 8192  # blocks of steps leave up to a fifth of a smaller page empty
_CACHED_PAGES = 48  # it only appends, so a larger cache would fill with what is never read
_PLAIN = {int, float, type(None), bytes, bool}
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class SessionWriter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._database: sqlite3.Connection | None = None
        self._series: dict[int, Series] = {}
        self._cards: dict[tuple[str | None, str | None], int | None] = {}
        self._output_characters = 0
        self._redactor = Redactor(os.environ)

    def write(self, batch: Sequence[Event]) -> None:
        self._database = self._database or self._create()
        with self._database:
            for event in batch:
                self._write(event)

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _create(self) -> sqlite3.Connection:
        # A rollback journal keeps each commit in the one file, and works on network drives.
        database = sqlite3.connect(self._path, timeout=_WAIT_FOR_READERS_S)
        database.execute("PRAGMA secure_delete = ON")  # a secret that is hidden late must be gone
        database.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
        database.execute(f"PRAGMA cache_size = {_CACHED_PAGES}")
        database.executescript(
            f"PRAGMA synchronous = NORMAL; BEGIN; PRAGMA application_id = {schema.APPLICATION_ID};"
            f"PRAGMA user_version = {schema.FORMAT}; {schema.TABLES} COMMIT;"
        )
        return database

    def _write(self, event: Event) -> None:
        match event:
            case events.SessionStarted():
                self._write_facts(vars(event) | {"command": self._redactor.command(event.command)})
            case events.EnvironmentRead():
                self._write_facts(self._redactor.everywhere(vars(event)))
            case Second():
                self._write_second(event)
            case SeriesChanged():
                self._write_answer(event)
            case Logged(level="output"):
                self._write_output(event)
            case _:
                self._write_rare(event)

    def _write_facts(self, facts: Mapping[str, Any]) -> None:
        for name, value in facts.items():
            text = json.dumps(value, default=lambda time: time.isoformat())
            self._insert("session", {"name": name, "json": text}, verb="REPLACE")

    def _write_rare(self, event: Any) -> None:
        if isinstance(event, events.Roster):  # of a thousand workers, asdict would be slow
            fields = vars(event) | {"workers": [_without_unknowns(vars(w)) for w in event.workers]}
        else:
            fields = asdict(event)
        elapsed_s, kind = fields.pop("elapsed_s"), _KIND_NAMES[type(event)]
        text = json.dumps(self._without_secrets(fields))
        self._insert("events", {"elapsed_s": elapsed_s, "kind": kind, "json": text})

    def _without_secrets(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: value if name in _OUR_OWN_WORDS else self._redactor.everywhere(value)
            for name, value in fields.items()
        }

    def _hide_in_earlier_events(self) -> None:
        """A set-up may print a parameter before its series is recorded."""
        assert self._database
        for key, text in self._database.execute("SELECT id, json FROM events").fetchall():
            if (hidden := json.dumps(self._without_secrets(json.loads(text)))) != text:
                self._database.execute("UPDATE events SET json = ? WHERE id = ?", (hidden, key))

    def _write_output(self, output: Logged) -> None:
        if self._output_characters <= MAX_OUTPUT_CHARACTERS:
            self._output_characters += len(output.text) + _CHARACTERS_AROUND_A_LINE
            self._write_rare(output)
            if self._output_characters > MAX_OUTPUT_CHARACTERS:
                self._write_rare(replace(output, text="[later output is not recorded]"))

    def _write_answer(self, change: SeriesChanged) -> None:
        """Settings and points are written only when they differ from the series' last answer."""
        if self._redactor.learn((change.series.params or {}).items()):
            self._hide_in_earlier_events()
        series = self._redactor.series(change.series)
        before = self._series.get(series.series, Series(series=series.series))
        self._series[series.series] = series
        settings = _settings(series)
        answer = self._insert(
            "answers",
            {
                "elapsed_s": change.elapsed_s,
                "series": series.series,
                "settings_json": None if settings == _settings(before) else json.dumps(settings),
                "best_workers": series.best_workers,
                **_prefixed("usl", series.usl),
                **_prefixed("limit", series.limit),
            },
        )
        for point in set(series.points) - set(before.points):
            self._insert("points", {"answer": answer, **vars(point)})

    def _write_second(self, second: Second) -> None:
        names = ("elapsed_s", "seconds", "series", "workers", "gpu")
        key = {"second": self._insert("seconds", {name: getattr(second, name) for name in names})}
        for number, node in enumerate(second.nodes):
            self._write_node(key | {"node": number}, node.name, node.machine, node.gpus)
        if not second.nodes:
            self._write_node(key, None, second.machine, second.gpus)
        for row in second.rows:
            fields = dict(vars(row))
            split = fields.pop("split")
            for name, share in vars(split).items() if split else ():
                fields[f"{name}_permille"] = None if share is None else round(1000 * share)
            self._insert("worker_rows", key | fields)
        for worker, block in pack(second.steps).items():
            self._insert("step_blocks", key | {"worker": worker} | vars(block))

    def _write_node(
        self, key: dict[str, Any], name: str | None, machine: MachineReading, gpus: GpuReport
    ) -> None:
        self._insert(
            "machine_readings",
            key
            | vars(machine)
            | {"core_pct": bytes(round(min(max(pct, 0), 100)) for pct in machine.core_pct)}
            | {"gpu_driver": gpus.driver, "gpu_problem": gpus.problem, "node_name": name},
        )
        for card in gpus.gpus:
            reading = dict(vars(card))
            identity = (reading.pop("uuid"), reading.pop("name"))
            if identity not in self._cards:
                self._cards[identity] = self._insert(
                    "cards", {"uuid": card.uuid, "name": card.name}
                )
            if card.processes:
                known = (_without_unknowns(vars(each)) for each in card.processes)
                reading["processes"] = self._redactor.everywhere((*known,))
            place = {"gpu": reading.pop("index"), "card": self._cards[identity]}
            self._insert("gpu_readings", key | place | reading)

    def _insert(self, table: str, row: Mapping[str, Any], verb: str = "INSERT") -> int | None:
        assert self._database
        values = [each if type(each) in _PLAIN else _storable(each) for each in row.values()]
        return self._database.execute(_statement(verb, table, tuple(row)), values).lastrowid


@functools.cache
def _statement(verb: str, table: str, columns: tuple[str, ...]) -> str:
    return f"{verb} INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def _storable(value: Any) -> Any:
    if isinstance(value, Mapping | tuple):
        return json.dumps(value, default=vars, separators=(",", ":"))
    # An undecodable file name in an error message holds surrogates, which SQLite takes only
    # as bytes.
    if isinstance(value, str) and _SURROGATE.search(value):
        return value.encode(errors="surrogatepass")
    return value


def _without_unknowns(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _settings(series: Series) -> dict[str, Any]:
    return {name: value for name, value in vars(series).items() if name not in _ANSWER_FIELDS}


def _prefixed(prefix: str, record: object) -> dict[str, Any]:
    return {f"{prefix}_{name}": value for name, value in vars(record).items()} if record else {}
