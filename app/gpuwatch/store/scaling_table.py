"""A table of counts and throughputs as series: gpuwatch's own, perf_analyzer's or a person's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpuwatch.errors import UsageError
from gpuwatch.records.results import Point, Series
from gpuwatch.store.scaling_columns import Columns, choose_columns
from gpuwatch.store.scaling_reimport import is_own_export, read_own_export
from gpuwatch.store.scaling_repeats import merge_repeats
from gpuwatch.store.scaling_units import counts, latencies_ms, throughputs
from gpuwatch.store.table_rows import Row
from gpuwatch.store.tables import Table, lines_of, read_table, words

# Rows that differ in one of these are different experiments, which must not be averaged.
_SETTINGS = ("workload", "mode", "device", "python")
_LABELS = (
    "series", "model", "config", "variant", "backend", "system", "name", "label",
    "batch", "batch size", "precision", "dtype",
)  # fmt: skip
_OUR_OTHER_TABLES = (
    ("series", "workers", "worker", "rank"),
    ("time", "elapsed_s", "series", "workers"),
)


def read_scaling_table(
    path: Path,
    *,
    workers_column: str | None = None,
    throughput_column: str | None = None,
    p99_column: str | None = None,
    on_note: Callable[[str], object] | None = None,
) -> tuple[Series, ...]:
    """The table's series, with measured points only. `-` reads standard input.

    `on_note` gets a sentence for each thing that was assumed or left out, to show to the user.
    """
    table = read_table(path)
    if all(table.find(name) is not None for name in ("elapsed_s", "workers", "worker")):
        raise UsageError(
            f"{table.source} is a session CSV, with a row for each worker and second. Give the "
            "scaling CSV, which `gpuwatch export SESSION --table scaling` writes."
        )
    if table.header[:4] in _OUR_OTHER_TABLES:
        raise UsageError(
            f"{table.source} is a table of steps or devices, with no throughputs. Give the "
            "scaling CSV, which `gpuwatch export SESSION --table scaling` writes."
        )
    if is_own_export(table):
        series = read_own_export(
            _with_choices(table, workers_column, throughput_column, p99_column)
        )
    else:
        columns = choose_columns(
            table, workers=workers_column, throughput=throughput_column, p99=p99_column
        )
        series = _read_foreign(table, columns)
    if not any(point.items_per_s for line in series for point in line.points):
        raise UsageError(f"{table.source} has no throughput above 0. Give measured rows.")
    if on_note is not None:
        for note in dict.fromkeys(table.notes):
            on_note(note)
    return series


def _with_choices(
    table: Table, workers: str | None, throughput: str | None, p99: str | None
) -> Table:
    """gpuwatch's own table with the user's choice of columns standing in for the usual ones."""
    chosen = {"workers": workers, "items_per_s": throughput, "p99_ms": p99}
    sources = {name: table.column(choice) for name, choice in chosen.items() if choice is not None}
    sources = {name: column for name, column in sources.items() if column != table.find(name)}
    dropped = set(sources)
    if "items_per_s" in sources:  # these describe the usual column
        dropped |= {"items_per_s_low", "items_per_s_high", "unit"}
    stale = {table.find(name) for name in dropped}
    kept = [column for column in range(len(table.header)) if column not in stale]
    columns = [*kept, *sources.values()]
    return replace(
        table,
        header=(*(table.header[column] for column in kept), *sources),
        rows=tuple(Row(row.line, tuple(map(row.cell, columns))) for row in table.rows),
    )


def _read_foreign(table: Table, columns: Columns) -> tuple[Series, ...]:
    workers = counts(table, columns.workers)
    rates, unit = throughputs(table, columns.throughput)
    # perf_analyzer writes microseconds, and does not say so.
    usual_unit = "us" if table.find("Inferences/Second") is not None else None
    latencies = {
        field: latencies_ms(table, column, usual_unit)
        for field, column in columns.latencies.items()
    }
    labels = _label_columns(table, columns, workers)

    groups: dict[tuple[str, ...], list[Point]] = defaultdict(list)
    for index, row in enumerate(table.rows):
        if rates[index] is not None:
            times: dict[str, Any] = {field: values[index] for field, values in latencies.items()}
            point = Point(workers=workers[index], items_per_s=rates[index], **times)
            groups[tuple(map(row.cell, labels))].append(point)
    if unmeasured := [row for row, rate in zip(table.rows, rates, strict=True) if rate is None]:
        table.notes.append(f"Left out {lines_of(unmeasured)}: no throughput.")

    names = [words(table.header[column]) for column in labels]
    return tuple(
        Series(
            series=number,
            unit=unit,
            points=merge_repeats(points, table.notes),
            **_settings(dict(zip(names, values, strict=True))),
        )
        for number, (values, points) in enumerate(groups.items(), 1)
    )


def _label_columns(table: Table, columns: Columns, workers: Sequence[int]) -> list[int]:
    """The columns that tell series apart, where the same count occurs in several of them."""
    used = {columns.workers, columns.throughput, *columns.latencies.values()}

    def splits_rows(column: int) -> bool:
        cells = [row.cell(column) for row in table.rows]
        pairs = set(zip(cells, workers, strict=True))
        return len(pairs) > len(set(workers)) and len(pairs) > len(set(cells))

    return [
        column
        for column, name in enumerate(table.header)
        if column not in used and words(name) in (*_SETTINGS, *_LABELS) and splits_rows(column)
    ]


def _settings(labels: dict[str, str]) -> dict[str, Any]:
    params = {name: value for name, value in labels.items() if name not in _SETTINGS}
    settings = {name: value or None for name, value in labels.items() if name in _SETTINGS}
    return {**settings, "params": params or None}
