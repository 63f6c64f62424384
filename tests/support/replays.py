"""A made-up session with all that makes seeking hard, and the slow way to a snapshot of it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpuwatch.engine.board import Board
from gpuwatch.records import events
from gpuwatch.records.readings import GpuReading, GpuReport
from tests.support.events import STARTED, changed, row, second, series_of, steps_taking

# From each second on: the series, the steps a second of each worker by its number, and a pause.
PLOT = {
    0: (1, {1: 40}, False),
    20: (1, {1: 40, 2: 1}, False),  # a hundred steps of 2 reach back beyond the minute
    150: (1, {1: 40, 2: 0}, False),  # 2 is starved, and keeps its last percentiles
    230: (1, {1: 0, 2: 0}, True),
    300: (1, {1: 30, 2: 0}, False),
    310: (2, {1: 5, 2: 5, 3: 5}, False),
    330: (1, {3: 20}, False),
}
LENGTH_S = 400


def eventful(length_s: int = LENGTH_S) -> list:
    chance, made, rates = np.random.default_rng(0), [STARTED], {1: {}, 2: {}}
    series, paces = 1, {}
    for at in range(length_s):
        if at in PLOT:
            closing, (series, paces, paused) = series, PLOT[at]
            made += _change(at + 0.1, series, paces, paused)
            if closing != series:
                made.append(second(at + 0.3, row(1), series=closing))
        if at % 50 == 7:
            made.append(_logged(at + 0.4, "warning", f"at {at}\nand a second line"))
        made += [_logged(at + 0.5, "output", f"line {at}.{n}") for n in range(7 * (at < 330))]
        rates[series][len(paces)] = 1000.0 * len(paces) + at
        answer = series_of(dict(sorted(rates[series].items())), series, best_workers=len(paces))
        mode = "thread" if series == 1 else "process"
        made.append(changed(replace(answer, workload="nap", mode=mode), at + 0.9))
        steps = {
            worker: steps_taking(chance.integers(1, 9999, pace) * 1000, warm=at % 20 != 0)
            for worker, pace in paces.items()
            if pace
        }
        rows = [row(each, steps=n, items=2.0 * n, pace=float(n)) for each, n in paces.items()]
        gpus = GpuReport((GpuReading(0, util_pct=float(at % 100)),))
        made.append(second(at + 1.0, *rows, series=series, steps=steps, gpus=gpus, gpu=0))
    return made


def ending(at_s: float, series: int = 1) -> list:
    """As a quit leaves it."""
    stopping = (events.WorkerStatus(worker=3, state="stopping"),)
    return [
        events.Roster(elapsed_s=at_s + 0.1, series=series, workers=stopping),
        events.Roster(elapsed_s=at_s + 0.2, series=series, workers=()),
        second(at_s + 0.3, series=series),
        events.SessionEnded(elapsed_s=at_s + 0.4),
    ]


def played(all_events, times_s) -> dict:
    """The snapshots of a board that is given every event."""
    board = Board(next(each for each in all_events if isinstance(each, events.Asked)))
    left, snapshots = list(reversed(all_events)), {}
    for time_s in sorted(times_s):
        while left and getattr(left[-1], "elapsed_s", 0) <= time_s:
            board.take(left.pop())
        snapshots[time_s] = replace(board.snapshot(), replayed=True)
    return snapshots


def _change(at_s: float, series: int, paces: dict, paused: bool) -> list:
    mode = "thread" if series == 1 else "process"
    states = tuple(events.WorkerStatus(worker=each, state="running") for each in paces)
    asked = {"workload": "nap", "mode": mode, "workers": len(paces), "paused": paused}
    return [
        events.Asked(elapsed_s=at_s, series=series, **asked),
        events.Roster(elapsed_s=at_s + 0.1, series=series, workers=states),
    ]


def _logged(at_s: float, level: str, text: str) -> events.Logged:
    return events.Logged(elapsed_s=at_s, source="host 1", level=level, text=text)
