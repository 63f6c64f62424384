"""A layer profile's rows, with each cell checked."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from gpuwatch.errors import UsageError, nearest
from gpuwatch.store.scaling_units import latencies_ms, time_unit
from gpuwatch.store.table_cells import is_blank
from gpuwatch.store.table_numbers import numbers, whole_numbers
from gpuwatch.store.table_rows import Row
from gpuwatch.store.tables import Table, words

BOTH = "forward+backward"
_TRAINING_OPS = ("forward", "backward", BOTH)
_OPS = {words(op): op for op in (*_TRAINING_OPS, "prefill", "decode", "optimizer")}
_NEEDED = ("layer", "op", "batch", "mean_ms", "param_bytes", "output_bytes_per_sample")
_FORMULA_GUARD = re.compile(r"^'(?=[-=+@])")
_BYTES_PER_UNIT = {
    **dict.fromkeys(("", "b", "byte", "bytes"), 1.0),
    **{f"{prefix}b": 1000.0**power for power, prefix in enumerate("kmg", 1)},
    **{f"{prefix}ib": 1024.0**power for power, prefix in enumerate("kmg", 1)},
}


@dataclass(frozen=True, kw_only=True, slots=True)
class ProfileRow:
    line: int
    layer: str
    op: str
    batch: int
    seq_len: int | None
    world_size: int | None
    mean_ms: float | None
    param_bytes: float | None
    output_bytes_per_sample: float | None

    @property
    def is_training(self) -> bool:
        return self.op in _TRAINING_OPS


def is_profile_row(row: Row) -> bool:
    """Whether it names an op, and so is a measurement even if its layer is called `sum`."""
    return not row.cells[0].startswith(("#", "//")) and any(map(_op, row.cells))


def profile_rows(table: Table) -> list[ProfileRow]:
    layer, op, batch, mean, params, output = _columns(table)
    for row in table.rows:
        if not row.cell(layer):
            raise table.complaint(row, layer, "is empty. Name the layer on each of its rows.")
        if not _op(row.cell(op)):
            hint = nearest(row.cell(op), _OPS.values(), "ops")
            raise table.complaint(row, op, f"is not an op. {hint}")
    # A file that was cut short, or rows that lost a cell, would put numbers in the wrong column.
    timed = replace(table, rows=tuple(row for row in table.rows if not is_blank(row.cell(mean))))
    for row in timed.rows:
        if len(row.cells) <= max(params, output) and _op(row.cell(op)) in ("forward", BOTH):
            column = max(params, output)
            raise table.complaint(row, column, "is empty. Fill it in, with 0 if there are none.")
    cells = zip(
        table.rows,
        _counts(table, batch),
        _optional_counts(table, "seq_len"),
        _optional_counts(table, "world_size"),
        latencies_ms(table, mean, None),
        numbers(table, params, _BYTES_PER_UNIT),
        numbers(table, output, _BYTES_PER_UNIT),
        strict=True,
    )
    return [
        ProfileRow(
            line=row.line,
            layer=_FORMULA_GUARD.sub("", row.cell(layer)),
            op=_op(row.cell(op)) or "",
            batch=size,
            seq_len=seq_len,
            world_size=world_size,
            mean_ms=mean_ms,
            param_bytes=param_bytes,
            output_bytes_per_sample=output_bytes,
        )
        for row, size, seq_len, world_size, mean_ms, param_bytes, output_bytes in cells
    ]


@lru_cache(maxsize=1024)
def _op(cell: str) -> str | None:
    return _OPS.get(words(cell))


def _columns(table: Table) -> list[int]:
    found = {name: table.find(name) for name in _NEEDED}
    if found["mean_ms"] is None:  # it may be in another unit: mean (s)
        means = [
            index
            for index, name in enumerate(table.header)
            if words(name) in ("mean", f"mean {time_unit(name)}")
        ]
        found["mean_ms"] = means[0] if len(means) == 1 else None
    if missing := [name for name, column in found.items() if column is None]:
        raise UsageError(
            f"{table.source} is not a layer profile: it has no column {', '.join(missing)}. "
            "Name the columns as `gpuwatch layers WORKLOAD --csv FILE` does."
        )
    return [column for column in found.values() if column is not None]


def _counts(table: Table, column: int) -> list[int]:
    values = whole_numbers(table, column, least=1)
    if None in values:
        row = table.rows[values.index(None)]
        raise table.complaint(row, column, "is not a count. Fill it in on every row.")
    return [value for value in values if value is not None]


def _optional_counts(table: Table, name: str) -> list[int | None]:
    """A column that a profile may lack or leave empty, but not fill in only here and there."""
    column = table.find(name)
    if column is None or all(is_blank(row.cell(column)) for row in table.rows):
        return [None] * len(table.rows)
    return list(_counts(table, column))
