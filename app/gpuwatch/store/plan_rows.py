"""A layer profile's rows, with each cell checked."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache

from gpuwatch.errors import UsageError, nearest
from gpuwatch.store.scaling_units import latencies_ms, time_unit
from gpuwatch.store.table_cells import is_blank, without_formula_guard
from gpuwatch.store.table_numbers import numbers, whole_numbers
from gpuwatch.store.table_rows import Row
from gpuwatch.store.tables import Table, words

BOTH = "forward+backward"
_TRAINING_OPS = ("forward", "backward", BOTH)
_OPS = {words(op): op for op in (*_TRAINING_OPS, "prefill", "decode", "optimizer")}
_NEEDED = ("layer", "op", "batch", "mean_ms", "param_bytes", "output_bytes_per_sample")
_NO_TIME = re.compile(r"nan|oom|out of memory", re.IGNORECASE)
_UNIT_WORDS = re.compile(r" (bytes|b|count|size|samples|tokens|ranks|name)\b")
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


def is_profile_row(row: Row) -> bool:
    """Whether it names an op, and so is a measurement even if its layer is called `sum`."""
    return not row.cells[0].startswith(("#", "//")) and any(map(_op, row.cells))


def profile_rows(whole: Table) -> list[ProfileRow]:
    """The forward and backward rows. Nothing in the others can matter, so they are not read."""
    layer, op, batch, mean, params, output = _columns(whole)
    for row in whole.rows:
        if not row.cell(layer):
            raise whole.complaint(row, layer, "is empty. Name the layer on each of its rows.")
        if not _op(row.cell(op)):
            hint = nearest(row.cell(op), _OPS.values(), "ops")
            raise whole.complaint(row, op, f"is not an op. {hint}")
    training = (row for row in whole.rows if _op(row.cell(op)) in _TRAINING_OPS)
    table = replace(whole, rows=tuple(_without_excuse(row, mean) for row in training))
    _refuse_cut_row(table, op, mean)
    used = {row.cell(layer) for row in table.rows}
    if unused := next((row for row in whole.rows if row.cell(layer) not in used), None):
        table.notes.append(
            f"Left out layers with no forward or backward rows, such as '{unused.cell(layer)}' "
            f"on line {unused.line}."
        )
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
            layer=without_formula_guard(row.cell(layer)),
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
    return _OPS.get(words(unicodedata.normalize("NFKC", cell)))


def _without_excuse(row: Row, mean: int) -> Row:
    if not _NO_TIME.fullmatch(row.cell(mean)):
        return row
    return Row(row.line, (*row.cells[:mean], "", *row.cells[mean + 1 :]))


def _refuse_cut_row(table: Table, op: int, mean: int) -> None:
    """A file that was cut short may end in the middle of a number."""
    if not table.rows or is_blank((last := table.rows[-1]).cell(mean)):
        return
    others = [len(row.cells) for row in table.rows[:-1] if row.cell(op) == last.cell(op)]
    if len(last.cells) < min(others, default=0):
        raise UsageError(
            f"{table.source}, line {last.line} has fewer cells than the rows above, as if the "
            "file were cut short. Fill them in, or copy the file again."
        )


def _find(table: Table, name: str) -> int | None:
    """The column of this name, even with a unit after it, or `mean` in another unit of time."""
    if (exact := table.find(name)) is not None:
        return exact

    def fits(own: str) -> bool:
        if name == "mean_ms":
            return set(words(own).split()) - {time_unit(own)} == {"mean"}
        return _UNIT_WORDS.sub("", words(own)) == _UNIT_WORDS.sub("", words(name))

    found = [index for index, own in enumerate(table.header) if fits(own)]
    return found[0] if len(found) == 1 else None


def _columns(table: Table) -> list[int]:
    found = {name: _find(table, name) for name in _NEEDED}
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
    column = _find(table, name)
    if column is None or all(is_blank(row.cell(column)) for row in table.rows):
        return [None] * len(table.rows)
    return list(_counts(table, column))
