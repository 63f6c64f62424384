"""Reads what a comparison needs from a session."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from gpuwatch.analysis.compare import Side
from gpuwatch.analysis.secrets import Redactor
from gpuwatch.analysis.stays import Stays
from gpuwatch.records.events import Sink
from gpuwatch.store.database import Database
from gpuwatch.store.overview import Overview, read_overview
from gpuwatch.store.reader import Reader, read_events


def shareable_overview(path: Path) -> Overview:
    """An older release recorded the command and the parameters just as they were typed."""
    overview, redactor = read_overview(path), Redactor(os.environ)
    command = redactor.command(overview.command)
    series = tuple(map(redactor.series, overview.result.series))
    return replace(overview, command=command, result=replace(overview.result, series=series))


def read_side(overview: Overview, *also: Sink) -> Side:
    """This reads every step, so others that need the events can have them in the same pass."""
    with Database(overview.path) as database, database.reading():
        rows = database.select("events", "WHERE kind = 'visit' ORDER BY id")
        stays = Stays([*Reader(database).events("events", rows)])
    for event in read_events(overview.path):
        for take in (stays.take, *also):
            take(event)
    return Side(overview.result, stays.latencies())
