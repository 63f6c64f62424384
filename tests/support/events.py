"""Made-up events, and a session file that holds them."""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from gpuwatch.records import events
from gpuwatch.records.readings import GpuReport, MachineReading
from gpuwatch.records.results import Point, Series
from gpuwatch.records.steps import Steps
from gpuwatch.store.writer import SessionWriter

STARTED = events.SessionStarted(time=datetime(2025, 3, 1, 12, tzinfo=UTC), command=("run", "nap"))


def steps_taking(took_ns, *, warm=True, from_ns=0, **durations) -> Steps:
    """Steps that follow each other with no gap."""
    took_ns = np.array(took_ns, dtype=np.int64)
    count, end_ns = len(took_ns), from_ns + np.cumsum(took_ns)
    columns = {name: np.array(each, dtype=np.int64) for name, each in durations.items()}
    warm = np.broadcast_to(warm, count)
    return Steps(count, np.arange(count), end_ns - took_ns, end_ns, np.ones(count), warm, columns)


def row(worker: int = 1, **fields) -> events.WorkerRow:
    usual = {"state": "running", "steps": 10, "items": 10.0}
    return events.WorkerRow(worker=worker, **usual | fields)


def second(elapsed_s: float, *rows: events.WorkerRow, **fields) -> events.Second:
    usual = {
        "seconds": 1.0, "series": 1, "workers": len(rows), "gpu": None,
        "machine": MachineReading(cores=2), "gpus": GpuReport(),
    }  # fmt: skip
    return events.Second(elapsed_s=elapsed_s, rows=rows, **usual | fields)


def series_of(rates: dict[int, float], number: int = 1, **fields) -> Series:
    """From throughputs by worker count."""
    points = tuple(Point(workers=count, items_per_s=rate) for count, rate in rates.items())
    return Series(series=number, **{"unit": "tokens", "mode": "thread", "points": points} | fields)


def changed(series: Series, elapsed_s: float = 0.5) -> events.SeriesChanged:
    return events.SeriesChanged(elapsed_s=elapsed_s, series=series)


def record(batch, path: Path = Path("made.gpuwatch")) -> Path:
    writer = SessionWriter(path)
    writer.write(batch)
    writer.close()
    return path
