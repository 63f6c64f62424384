"""Reads a table as people and spreadsheets save it: finds its header and its rows of data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpuwatch.errors import UsageError, nearest
from gpuwatch.store.table_cells import count_numerals, is_blank, is_plain_number, numeral
from gpuwatch.store.table_rows import SAMPLE_ROWS, Row, split_rows
from gpuwatch.store.table_text import read_text, source_name

_SUMMARY = re.compile(
    r"(grand |sub)?totals?\b|(sum|average|avg|mean|median|min|max|best|notes?|source)\b", re.I
)
_UNIT = re.compile(r"[(\[].*[)\]]|[mµμun]?s|\w*/(s|sec)|[rqt]ps|count|bytes|[#%-]|", re.I)
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A|#{3,}")
_ONLY_NUMBERS = re.compile(r"[0-9][-+0-9.,;|\s]*")


@dataclass(frozen=True, kw_only=True)
class Table:
    """A header and rows of text. Columns with no name are called `column 1` and so on."""

    source: str
    delimiter: str
    header: tuple[str, ...]
    rows: tuple[Row, ...]
    notes: list[str] = field(default_factory=list)  # what was assumed or left out, for the user

    def find(self, name: str) -> int | None:
        """The column of this name, whatever its letter case, spaces and punctuation."""
        found = [i for i, own in enumerate(self.header) if own == name] or [
            i for i, own in enumerate(self.header) if words(own) == words(name)
        ]
        if len(found) > 1:
            raise UsageError(
                f"{self.source}: columns {found[0] + 1} and {found[1] + 1} are both called "
                f"'{name}'. Rename one."
            )
        return found[0] if found else None

    def column(self, name: str) -> int:
        """The column that a user named, or numbered from 1."""
        if (found := self.find(name)) is not None:
            return found
        if name in (numbers := [str(index + 1) for index in range(len(self.header))]):
            return numbers.index(name)
        hint = nearest(name, self.header, "columns")
        raise UsageError(f"{self.source} has no column '{name}'. {hint}")

    def complaint(self, row: Row, column: int, problem: str) -> UsageError:
        """An error about one cell. `problem` goes on from its value, and ends with the remedy."""
        value = row.cell(column)
        shown = repr(value if len(value) <= 40 else value[:37] + "...")
        where = f"{self.source}, line {row.line}"
        return UsageError(f"{where}: {shown} under '{self.header[column]}' {problem}")


def words(name: str) -> str:
    """A column's name in lower-case words: `P99_Latency (ms)` gives `p99 latency ms`."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", " ", name).casefold().replace("/", " per ")
    return " ".join(re.findall(r"(?:[^\W_]|%|(?<=[0-9])\.(?=[0-9]))+", spaced))


def read_table(path: Path, is_measurement: Callable[[Row], bool] = lambda row: False) -> Table:
    """The table in a file, or on standard input for `-`, without its titles and footers.

    `is_measurement` vouches for rows that might otherwise pass for totals or remarks.
    """
    source = source_name(path)
    delimiter, rows = split_rows(read_text(path), source)
    sample = _rows_of_numbers(rows)
    if not sample:
        raise UsageError(
            f"{source} has no rows of numbers in columns. Give a table with one row per "
            "measurement, and commas, semicolons or tabs between its cells."
        )
    filled = Counter(i for row in sample for i, cell in enumerate(row.cells) if numeral(cell))
    numeric = sorted(i for i, count in filled.items() if count > max(filled.values()) / 2)
    first = next(row for row in sample if numeral(row.cell(numeric[0])))
    heading = _heading([row for row in rows if row.line < first.line], numeric)

    if heading:
        names = _names(heading)
        body = [row for row in rows if row.line > heading[-1].line]
    else:
        names = [""] * Counter(len(row.cells) for row in sample).most_common(1)[0][0]
        body = [row for row in rows if row.line >= first.line or _has_plain_number(row)]
    header = tuple(name or f"column {index}" for index, name in enumerate(names, 1))
    data, left_out = _data_rows(body, heading, numeric[0], is_measurement)
    for row in data:
        if len(row.cells) > len(header):
            raise UsageError(
                f"{source}, line {row.line} has {len(row.cells)} cells, but the table has "
                f"{len(header)} columns. Name every column, and quote numbers that hold a comma."
            )
    if not data:
        raise UsageError(f"{source} has no rows of data. Give one row per measurement.")
    notes = [f"Left out {lines_of(left_out)}: not a measurement."] if left_out else []
    return Table(source=source, delimiter=delimiter, header=header, rows=tuple(data), notes=notes)


def lines_of(rows: Sequence[Row]) -> str:
    """`line 4`, or `lines 4, 7, 9 and 2 more`."""
    listed = ", ".join(str(row.line) for row in rows[:3])
    more = f" and {len(rows) - 3} more" if len(rows) > 3 else ""
    return f"line{'s' if len(rows) > 1 else ''} {listed}{more}"


def _rows_of_numbers(rows: Sequence[Row]) -> list[Row]:
    wide = [row for row in rows[:SAMPLE_ROWS] if len(row.cells) > 1 and not _is_comment(row)]
    with_two = [row for row in wide if count_numerals(row.cells) > 1]
    return with_two or [row for row in wide if _has_plain_number(row)]


def _heading(above: Sequence[Row], numeric: Sequence[int]) -> list[Row]:
    """The row of names, followed by its row of units if it has one."""
    textual = [row for row in above if len(row.cells) > 1 and not _has_plain_number(row)]
    # A data frame's index column has no name.
    named = [row for row in textual if all(row.cell(column) for column in numeric[1:])]
    named = [row for row in named if not _is_units(row)] or named
    if not named:
        return textual[-1:]
    names = ([row for row in named if not _is_comment(row)] or named)[-1]
    return [names, *[row for row in textual if row.line > names.line and _is_units(row)][:1]]


def _names(heading: Sequence[Row]) -> list[str]:
    columns = range(len(heading[0].cells))
    return [" ".join(" ".join(row.cell(i) for row in heading).split()) for i in columns]


def _data_rows(
    body: Sequence[Row],
    heading: Sequence[Row],
    first_numeric: int,
    is_measurement: Callable[[Row], bool],
) -> tuple[list[Row], list[Row]]:
    """The measurements, and the remarks and totals among them. Doubtful rows count as data."""
    repeated = {row.cells for row in heading}
    body = [row for row in body if row.cells not in repeated and not _is_comment(row)]
    last = next((row for row in reversed(body) if numeral(row.cell(first_numeric))), None)
    data: list[Row] = []
    left_out: list[Row] = []
    for row in body:
        filled = [cell for cell in row.cells if not is_blank(cell)]
        if len(filled) <= 1:
            is_data = bool(filled and _ONLY_NUMBERS.fullmatch(filled[0]))
        elif numeral(row.cell(first_numeric)):
            is_data = not _SUMMARY.fullmatch(filled[0].rstrip(":"))
        else:
            is_footer = last is not None and row.line > last.line and not _has_plain_number(row)
            is_data = not (is_footer or _SUMMARY.match(filled[0]))
        (data if is_data or is_measurement(row) else left_out).append(row)
    return data, left_out


def _has_plain_number(row: Row) -> bool:
    return any(map(is_plain_number, row.cells))


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith(("#", "//")) and not _SPREADSHEET_ERROR.fullmatch(row.cells[0])


def _is_units(row: Row) -> bool:
    return all(_UNIT.fullmatch(cell) for cell in row.cells)
