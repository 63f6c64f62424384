"""A table's column as numbers. Whether 1,234 is about one or about a thousand is settled here."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from gpuwatch.store.table_cells import Numeral, count_numerals, is_blank, is_plain_number, numeral
from gpuwatch.store.table_rows import SAMPLE_ROWS, Row
from gpuwatch.store.tables import Table

Mark = Literal["point", "comma"]
Quantity = tuple[float, str]  # a value, and the unit written after it

_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity|∞)", re.IGNORECASE)
_CLEARLY_TIGHTER = 30  # a misread separator stretches a column's range up to a thousandfold
_LARGEST = 1e30  # sums and squares of anything smaller stay finite


def is_numeric(table: Table, column: int) -> bool:
    """Whether the column is meant to hold numbers, though some of its cells may be bad ones."""
    cells = [row.cell(column) for row in table.rows[:SAMPLE_ROWS]]
    filled = [cell for cell in cells if not is_blank(cell)]
    if any(map(is_plain_number, filled)) or any(map(_NOT_FINITE.fullmatch, filled)):
        return True
    return count_numerals(filled) > len(filled) / 2


def numbers(
    table: Table, column: int, units: Mapping[str, float] | None = None
) -> list[float | None]:
    """One number, 0 or more, for each row; None where the cell is blank.

    `units` gives the factor for each lower-case unit that a cell may carry, with "" for none.
    """
    factors = units or {"": 1.0}
    values: list[float | None] = []
    for row, quantity in zip(table.rows, quantities(table, column), strict=True):
        if quantity is None:
            values.append(None)
        elif (factor := factors.get(quantity[1].casefold())) is not None:
            values.append(float(f"{quantity[0] * factor:.15g}") if factor != 1 else quantity[0])
        else:
            raise table.complaint(row, column, "has an unknown unit. Write a plain number.")
    return values


def whole_numbers(
    table: Table, column: int, *, least: int = 0, units: Mapping[str, float] | None = None
) -> list[int | None]:
    """One whole number, `least` or more, for each row; None where the cell is blank."""
    values = numbers(table, column, units)
    for row, value in zip(table.rows, values, strict=True):
        if value is not None and (value < least or not value.is_integer()):
            problem = f"is not a whole number of {least} or more. Correct it or remove the row."
            raise table.complaint(row, column, problem)
    return [None if value is None else int(value) for value in values]


def quantities(table: Table, column: int) -> list[Quantity | None]:
    """Each row's number, 0 or more, with its unit as written; None where the cell is blank."""
    cells = [row.cell(column) for row in table.rows]
    first_rows: dict[str, Row] = {}  # long tables repeat themselves, so each text is read once
    for cell, row in zip(cells, table.rows, strict=True):
        first_rows.setdefault(cell, row)
    filled = [
        (row, found) for row in first_rows.values() if (found := _numeral(table, row, column))
    ]
    doubtful = next((row for row, found in filled if len(found.values) > 1), None)
    mark: Mark = "point"
    if doubtful is not None:
        mark = _decimal_mark(table, column, [found for _, found in filled], doubtful)
    read = {row.cell(column): (_value(found, mark), found.unit) for row, found in filled}
    return [read.get(cell) for cell in cells]


def _numeral(table: Table, row: Row, column: int) -> Numeral | None:
    if is_blank(row.cell(column)):
        return None
    found = numeral(row.cell(column))
    if found is None:
        raise table.complaint(row, column, "is not a number. Correct it or remove the row.")
    if min(found.values) < 0:
        raise table.complaint(row, column, "is negative. Correct it or remove the row.")
    if any(value and not 1 / _LARGEST < value < _LARGEST for value in found.values):
        raise table.complaint(row, column, "is out of range. Correct it or remove the row.")
    return found


def _value(found: Numeral, mark: Mark) -> float:
    preferred = found.with_point if mark == "point" else found.with_comma
    return min(found.values) if preferred is None else preferred


def _decimal_mark(table: Table, column: int, numerals: Sequence[Numeral], doubtful: Row) -> Mark:
    """The column's decimal mark: as its other cells have it, or else as the other columns do."""
    if mark := _proven_mark(numerals):
        return mark
    cell = doubtful.cell(column)
    if table.delimiter == "," and "," not in cell:
        return "point"
    everywhere = (numeral(text) for row in table.rows[:SAMPLE_ROWS] for text in row.cells)
    if mark := _proven_mark(filter(None, everywhere)):
        return mark

    example = next(found for found in numerals if len(found.values) > 1)
    mark = _tighter_mark(numerals)
    if mark is None and table.delimiter != ";" and "," not in cell:
        mark = "point"
    if mark is None:
        small, large = sorted(example.values)
        problem = f"could be {small:g} or {large:.0f}. Write it as {small:.4f} or as {large:.0f}"
        raise table.complaint(doubtful, column, f"{problem}. Do the same for similar values.")
    table.notes.append(
        f"Read '{cell}' under '{table.header[column]}' as {_value(example, mark):g}, "
        "and similar values in the same way."
    )
    return mark


def _proven_mark(numerals: Iterable[Numeral]) -> Mark | None:
    marks: set[Mark] = set()
    for found in numerals:
        if found.with_comma is None:
            marks.add("point")
        elif found.with_point is None:
            marks.add("comma")
    return marks.pop() if len(marks) == 1 else None


def _tighter_mark(numerals: Sequence[Numeral]) -> Mark | None:
    """The reading that keeps the column together, as in 510, 980, 1,850."""

    def stretch(mark: Mark) -> float:
        values = [value for found in numerals if (value := _value(found, mark))]
        return max(values) / min(values)

    if stretch("point") * _CLEARLY_TIGHTER < stretch("comma"):
        return "point"
    return "comma" if stretch("comma") * _CLEARLY_TIGHTER < stretch("point") else None
