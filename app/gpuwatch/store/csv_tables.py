"""The session CSV and the scaling CSV."""

from __future__ import annotations

import csv
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from typing import TextIO

from gpuwatch.records.events import Event, Second, SeriesChanged, SessionStarted
from gpuwatch.records.results import SETTING_NAMES, Point, Series

SESSION_COLUMNS = (
    "time", "elapsed_s", "series", "workers", "worker", "state", "steps", "steps_per_s",
    "items_per_s", "unit", "mean_ms", "p50_ms", "p99_ms", "max_ms", "errors", "cpu_pct",
    "memory_mib", "gpu", "gpu_util_pct", "gpu_mem_mib", "gpu_power_w", *SETTING_NAMES,
)  # fmt: skip
_POINT_FIELDS = tuple(each.name for each in fields(Point))
_FIRST_REMARK = _POINT_FIELDS.index("error")
SCALING_COLUMNS = (
    "series", *_POINT_FIELDS[:_FIRST_REMARK], "unit", *SETTING_NAMES, *_POINT_FIELDS[_FIRST_REMARK:]
)  # fmt: skip
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


class SessionCsv:
    """Takes a live session's events, or a recorded one's."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._started = datetime.now(UTC)
        self._series: dict[int, Series] = {}
        self._has_header = False

    def write(self, batch: Iterable[Event]) -> None:
        for event in batch:
            if isinstance(event, SessionStarted):
                self._started = event.time
            elif isinstance(event, SeriesChanged):
                self._series[event.series.series] = event.series
            elif isinstance(event, Second) and event.rows:
                self.write_header()
                _write_rows(self._file, SESSION_COLUMNS, self._rows(event))
        self._file.flush()

    def write_header(self) -> None:
        """Put off until there are rows, so that a run that never starts replaces no file."""
        if not self._has_header:
            self._has_header = True
            if self._file.seekable() and self._file.tell():
                self._file.truncate(0)
            csv.writer(self._file).writerow(SESSION_COLUMNS)

    def close(self) -> None:
        if self._file.seekable() and not self._file.tell():  # a table with no rows still loads
            self.write_header()
        self._file.close()

    def _rows(self, second: Second) -> Iterator[dict[str, object]]:
        time = self._started + timedelta(seconds=second.elapsed_s)
        shared = vars(self._series[second.series]) | {
            "time": time.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "elapsed_s": f"{second.elapsed_s:.3f}",
            "workers": second.workers,
        }
        cards = {card.index: card for card in second.gpus.gpus}
        for row in second.rows:
            card = None if row.gpu is None else cards.get(row.gpu)
            yield {
                **shared,
                **vars(row),
                "steps_per_s": row.steps / second.seconds if second.seconds else None,
                "items_per_s": row.items / second.seconds if second.seconds else None,
                "gpu_util_pct": card and card.util_pct,
                "gpu_mem_mib": card and card.mem_mib,
                "gpu_power_w": card and card.power_w,
            }


def write_scaling_csv(file: TextIO, series: Iterable[Series]) -> None:
    csv.writer(file).writerow(SCALING_COLUMNS)
    rows = (vars(line) | vars(point) for line in series for point in line.points)
    _write_rows(file, SCALING_COLUMNS, rows)


def _write_rows(file: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    csv.writer(file).writerows([_cell(row[column]) for column in columns] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"  # or a spreadsheet would run it
    return value
