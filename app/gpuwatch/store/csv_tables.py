"""The session CSV and the scaling CSV."""

from __future__ import annotations

import codecs
import contextlib
import csv
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from typing import TextIO

from gpuwatch.analysis.secrets import Redactor
from gpuwatch.records.events import Event, Second, SeriesChanged, SessionStarted
from gpuwatch.records.results import SETTING_NAMES, Point, Series

SESSION_COLUMNS = (
    "time", "elapsed_s", "series", "workers", "worker", "state", "steps", "steps_per_s",
    "items_per_s", "unit", "mean_ms", "p50_ms", "p99_ms", "max_ms", "errors", "cpu_pct",
    "memory_mib", "gpu", "gpu_util_pct", "gpu_mem_mib", "gpu_power_w", *SETTING_NAMES,
    "phases_ms", "rank", "node",
)  # fmt: skip
_POINT_FIELDS = tuple(each.name for each in fields(Point))
_FIRST_REMARK = _POINT_FIELDS.index("error")
SCALING_COLUMNS = (
    "series", *_POINT_FIELDS[:_FIRST_REMARK], "unit", *SETTING_NAMES,
    *_POINT_FIELDS[_FIRST_REMARK:], "compile_s",
)  # fmt: skip
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_TELLING_COLUMNS = 6


class SessionCsv:
    """The session CSV of a run, written as it goes."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._rows = _SessionRows()
        self._has_header = False

    def write(self, batch: Iterable[Event]) -> None:
        if not (rows := list(self._rows.of(batch))):
            return  # so that a run that never starts replaces no file
        is_first, self._has_header = not self._has_header, True
        whole_bytes = self._file.tell() if self._file.seekable() else 0
        if is_first and whole_bytes:
            whole_bytes = self._file.truncate(self._file.seek(0))
        try:
            write_rows(self._file, SESSION_COLUMNS, rows, with_header=is_first)
            self._file.flush()
        except OSError:
            self._cut_back(whole_bytes)
            raise

    def close(self) -> None:
        with contextlib.closing(self._file):
            if not self._has_header and self._file.seekable() and not self._file.tell():
                write_rows(self._file, SESSION_COLUMNS, (), with_header=True)  # so that it loads

    def _cut_back(self, whole_bytes: int) -> None:
        """A full disk ends the file inside a row, where half a number would pass for a whole."""
        with (
            contextlib.suppress(OSError),
            os.fdopen(os.dup(self._file.fileno()), "ab") as same_file,
        ):
            with contextlib.suppress(OSError):
                self._file.close()
            same_file.truncate(whole_bytes)


class _SessionRows:
    def __init__(self) -> None:
        self._started = datetime.now(UTC)
        self._settings: dict[int, dict[str, object]] = {}
        self._redactor = Redactor(os.environ)

    def of(self, events: Iterable[Event]) -> Iterator[dict[str, object]]:
        for event in events:
            if isinstance(event, SessionStarted):
                self._started = event.time
            elif isinstance(event, SeriesChanged):
                series = self._redactor.series(event.series)
                self._settings[series.series] = vars(series) | {"params": cell(series.params)}
            elif isinstance(event, Second) and event.rows:
                yield from self._of_second(event)

    def _of_second(self, second: Second) -> Iterator[dict[str, object]]:
        settings = self._settings.get(second.series) or vars(Series(series=second.series))
        shared = settings | time_cells(self._started, second.elapsed_s)
        cards = {(n.name, card.index): card for n in second.machines for card in n.gpus.gpus}
        for row in second.rows:
            card = None if row.gpu is None else cards.get((row.node or "", row.gpu))
            yield {
                **shared,
                **vars(row),
                "workers": second.workers,
                "steps_per_s": second.per_s(row, row.steps),
                "items_per_s": second.per_s(row, row.items),
                "gpu_util_pct": card and card.util_pct,
                "gpu_mem_mib": card and card.mem_mib,
                "gpu_power_w": card and card.power_w,
                "phases_ms": _rounded(row.phases_ms),
            }


def write_session_csv(file: TextIO, events: Iterable[Event]) -> None:
    write_rows(file, SESSION_COLUMNS, _SessionRows().of(events), with_header=True)


def write_scaling_csv(file: TextIO, series: Iterable[Series]) -> None:
    rows = (
        vars(line)
        | vars(point)
        | {"phases_ms": _rounded(point.phases_ms), "time_split": _rounded(point.time_split)}
        for line in map(Redactor(os.environ).series, series)
        for point in line.points
    )
    write_rows(file, SCALING_COLUMNS, rows, with_header=True)


def write_rows(
    file: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, object]], *, with_header: bool
) -> None:
    table = csv.writer(file)
    if with_header:
        table.writerow(columns)
    table.writerows([cell(row[column]) for column in columns] for row in rows)


def time_cells(started: datetime, elapsed_s: float) -> dict[str, object]:
    time = (started + timedelta(seconds=elapsed_s)).isoformat(timespec="milliseconds")
    return {"time": time.replace("+00:00", "Z"), "elapsed_s": f"{elapsed_s:.3f}"}


def has_header_of(start: bytes, columns: Sequence[str]) -> bool:
    """Whether a file begins as this table does in any release. One with added columns does not."""
    line = start.removeprefix(codecs.BOM_UTF8).decode(errors="replace").splitlines()[:1]
    names = next(csv.reader(line), [])
    return names[:_TELLING_COLUMNS] == [*columns[:_TELLING_COLUMNS]] and all(
        name in columns or re.fullmatch("phase_.*_ms", name) for name in names
    )


def _rounded(figures: Mapping[str, float] | None) -> dict[str, object] | None:
    return {name: cell(value) for name, value in figures.items()} if figures else None


def cell(value: object) -> object:
    if value is None or type(value) is int:
        return value
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else None
    if isinstance(value, str):
        # A spreadsheet would run it as a formula.
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping | tuple):
        return json.dumps(value, ensure_ascii=False, default=vars)
    return value
