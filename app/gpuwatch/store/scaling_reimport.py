"""Reads gpuwatch's own scaling CSV back into the series that it was written from."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, get_args, get_type_hints

from gpuwatch.records.results import SETTING_NAMES, Point, PointStatus, Series
from gpuwatch.store.scaling_repeats import merge_repeats
from gpuwatch.store.scaling_units import counts
from gpuwatch.store.table_cells import without_formula_guard
from gpuwatch.store.table_numbers import numbers, whole_numbers
from gpuwatch.store.table_rows import Row
from gpuwatch.store.tables import Table

# These follow from the other points, so they are worked out again.
_DERIVED = ("speedup", "efficiency", "memory_per_worker_mib", "gpu_mem_per_worker_mib")
_POINT_NAMES = tuple(each.name for each in fields(Point) if each.name not in _DERIVED)
_SERIES_NAMES = ("series", "unit", "compile_s", *SETTING_NAMES)
_HINTS = get_type_hints(Series) | get_type_hints(Point)
_TRUTH = {"": None, "true": True, "false": False}
_STATUSES = {"": "ok"} | {status: status for status in get_args(PointStatus)}


def is_own_export(table: Table) -> bool:
    telltales = ("series", "workers", "status", "items_per_s")
    return all(table.find(name) is not None for name in telltales)


def read_own_export(table: Table) -> tuple[Series, ...]:
    """The series with their settings, statuses and intervals. Missing columns are unknown."""
    point_columns = _columns(table, _POINT_NAMES)
    series_columns = _columns(table, _SERIES_NAMES)
    # Exports of two sessions, pasted together, both count their series from 1.
    settings: dict[str, dict[str, Any]] = {}
    points: dict[str, list[Point]] = defaultdict(list)
    for index in range(len(table.rows)):
        own = {name: values[index] for name, values in series_columns.items()}
        settings[key := repr(own)] = own
        points[key].append(Point(**{name: values[index] for name, values in point_columns.items()}))

    identifiers = [own["series"] for own in settings.values()]
    if None in identifiers or len(set(identifiers)) < len(identifiers):
        for number, own in enumerate(settings.values(), 1):
            own["series"] = number
    series = (
        Series(**settings[key], points=merge_repeats(points[key], table.notes)) for key in points
    )
    return tuple(sorted(series, key=lambda line: line.series))


def _columns(table: Table, names: Sequence[str]) -> dict[str, Sequence[Any]]:
    present = ((name, table.find(name)) for name in names)
    return {name: _values(table, name, column) for name, column in present if column is not None}


def _values(table: Table, name: str, column: int) -> Sequence[Any]:
    if name == "workers":
        return counts(table, column)
    kinds = get_args(_HINTS[name]) or (_HINTS[name],)
    if name == "status" or bool in kinds:
        choices = _STATUSES if name == "status" else _TRUTH
        return [_choice(table, row, column, choices) for row in table.rows]
    if str in kinds:
        return [without_formula_guard(row.cell(column)) or None for row in table.rows]
    if int in kinds:
        return whole_numbers(table, column)
    if float in kinds:
        return numbers(table, column)
    return [_object(table, row, column) for row in table.rows]


def _choice(table: Table, row: Row, column: int, choices: Mapping[str, Any]) -> Any:
    if (cell := row.cell(column).lower()) not in choices:
        known = ", ".join(filter(None, choices))
        raise table.complaint(row, column, f"is not known. Write one of: {known}.")
    return choices[cell]


def _object(table: Table, row: Row, column: int) -> dict[str, Any] | None:
    if not row.cell(column):
        return None
    try:
        values = json.loads(row.cell(column))
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise table.complaint(row, column, "is not a JSON object. Correct it or empty the cell.")
    return values
