"""What a recorded session found, without its seconds and steps."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from gpuwatch.records import events
from gpuwatch.records.results import Result, Series
from gpuwatch.store.reader import read_events


@dataclass(frozen=True, kw_only=True)
class Overview:
    path: Path
    time: datetime | None  # None if it was killed before anything was written
    command: tuple[str, ...]  # empty for `gpuwatch.sweep`
    max_p99_ms: float | None
    seconds: float
    ended: bool  # False if it was killed, or is still being written
    result: Result  # only the series that have points


def read_overview(path: Path) -> Overview:
    started, environment, seconds, ended = None, {}, 0.0, False
    series: dict[int, Series] = {}
    for event in read_events(path, with_steps=False):
        seconds = getattr(event, "elapsed_s", seconds)
        ended |= isinstance(event, events.SessionEnded)
        if isinstance(event, events.SessionStarted):
            started = event
        elif isinstance(event, events.EnvironmentRead):
            environment = dict(event.environment)
        elif isinstance(event, events.SeriesChanged):
            series[event.series.series] = event.series
    measured = tuple(series[number] for number in sorted(series) if series[number].points)
    return Overview(
        path=path,
        time=started.time if started else None,
        command=started.command if started else (),
        max_p99_ms=started.max_p99_ms if started else None,
        seconds=seconds,
        ended=ended,
        result=Result(session=str(path), environment=environment, series=measured),
    )
