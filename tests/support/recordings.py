"""Made-up sweeps, recorded as the engine would, and the commands run in this process."""

from __future__ import annotations

import math
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from unittest import mock

import numpy as np

from gpuwatch.analysis.answer import best_workers, with_speedups
from gpuwatch.analysis.intervals import interval
from gpuwatch.cli import main as cli
from gpuwatch.records import events
from gpuwatch.records.results import Point, Series
from tests.support.events import STARTED, changed, record, row, second, steps_taking

SETTINGS = {
    "workload": "serve.py:reply", "params": {}, "mode": "thread", "device": "cpu", "load": "loop",
    "python": "3.12.3", "intra_op": 1, "share_weights": False, "start_method": "spawn",
    "unit": "tokens",
}  # fmt: skip


def point_of(workers: int, *rates: float, **fields) -> Point:
    """From each visit's throughput."""
    rate = fmean(rates)
    low, high = interval(rate, rates) or (None, None)
    ms = 1000 * workers / rate
    usual = {"steps": 100, "steps_per_s": rate, "mean_ms": ms, "p50_ms": ms, "p99_ms": ms}
    return Point(
        workers=workers,
        items_per_s=rate,
        items_per_s_low=low,
        items_per_s_high=high,
        visits=len(rates),
        **usual | fields,
    )


def steady(workers: int, rate: float, **fields) -> Point:
    """Three visits, 1% apart."""
    return point_of(workers, 0.99 * rate, rate, 1.01 * rate, **fields)


def failed(workers: int, error: str = "out of memory") -> Point:
    return Point(workers=workers, status="failed", error=error)


def line_of(*points: Point, number: int = 1, **fields) -> Series:
    usual = SETTINGS | {"points": with_speedups(points), "best_workers": best_workers(points)}
    return Series(series=number, **usual | fields)


def visit(at_s: int, series: int, workers: int, step_ms: float) -> list[events.Event]:
    """One second in which each worker takes steps of that length."""
    numbers, count = range(1, workers + 1), max(1, math.floor(900 / step_ms))
    steps = steps_taking(np.full(count, step_ms * 1e6), from_ns=at_s * 10**9 + 10**7)
    roster = tuple(events.WorkerStatus(worker=each, state="running") for each in numbers)
    rows = (row(each, steps=count, items=float(count), mean_ms=step_ms) for each in numbers)
    where = {"elapsed_s": at_s + 0.001, "series": series}
    return [
        events.Asked(**where, workload="w", mode="thread", workers=workers, paused=False),
        events.Roster(**where, workers=roster),
        second(at_s + 1.0, *rows, series=series, steps=dict.fromkeys(numbers, steps)),
    ]


def record_sweep(name: str, *all_series: Series, environment=None, command=(), ended=True) -> Path:
    measured = [(s.series, p.workers, p.mean_ms) for s in all_series for p in s.points if p.mean_ms]
    batch = [
        replace(STARTED, command=tuple(command)),
        events.EnvironmentRead(environment=environment or {"python_version": "3.12.3"}),
        *(changed(series, 0.0) for series in all_series),
        *(event for at, each in enumerate(measured) for event in visit(at, *each)),
        *[events.SessionEnded(elapsed_s=len(measured))] * ended,
    ]
    return record(batch, Path(name))


def command(*arguments: object) -> int:
    """The exit status. It saves a new interpreter's imports; read the output with `capfd`."""
    with (
        mock.patch.object(sys, "argv", ["gpuwatch", *map(str, arguments)]),
        mock.patch.object(cli.gc, "set_threshold"),
    ):
        try:
            cli.main()
        except SystemExit as ending:
            return ending.code
    return 0
