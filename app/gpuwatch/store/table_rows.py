"""A table's text as rows of cells, whichever delimiter it uses."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from gpuwatch.errors import UsageError
from gpuwatch.store.table_cells import count_numerals

MAX_LINES = 100_000
MAX_COLUMNS = 1_000
MAX_CELLS = 2_000_000
MAX_LINE_CHARACTERS = 200_000
SAMPLE_ROWS = 200  # the layout is judged from this many

# Commas and spaces come last, since they also occur inside numbers.
_DELIMITERS = ("\t", ";", "|", ",", " ")
_DECLARED_DELIMITER = re.compile(r'\s*"?sep=([^"\r\n])"?[,;\t]*[\r\n]', re.IGNORECASE)
_SPACES_BEFORE_CELL = re.compile(r"(?<!\s)\s++(?![(\[]|[mµμun]?s\b)")
_RULE = re.compile(r"[-=+:|_─━\s]*")
_END = "\x01"  # control characters have been taken out of the text


@dataclass(frozen=True, slots=True)
class Row:
    """The cells of a row, trimmed, and the line on which it starts, from 1."""

    line: int
    cells: tuple[str, ...]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def split_rows(text: str, source: str) -> tuple[str, list[Row]]:
    """The delimiter, and the rows that are neither blank nor a ruled line."""
    lines = list(islice(io.StringIO(text, newline=None), MAX_LINES + 1))
    if len(lines) > MAX_LINES:
        raise UsageError(
            f"{source} is over the limit of {MAX_LINES:,} lines for a table. "
            "Keep only the rows that are needed."
        )
    # A line is split whole, and once for each delimiter, before its cells can be counted.
    if len(longest := max(lines, key=len, default="").rstrip("\n")) > MAX_LINE_CHARACTERS:
        raise UsageError(
            f"{source} has a line of {len(longest):,} characters, over the limit of "
            f"{MAX_LINE_CHARACTERS:,} for a table. Give one line per measurement."
        )
    if declared := _DECLARED_DELIMITER.match(text):
        delimiter = declared[1]
        lines[next(index for index, line in enumerate(lines) if line.strip())] = "\n"
    else:
        delimiter = _likeliest_delimiter(lines)
    return delimiter, list(_rows(lines, delimiter, source))


def _likeliest_delimiter(lines: list[str]) -> str:
    sample = list(islice((line for line in lines if line.strip()), SAMPLE_ROWS))
    numerals = {delimiter: _numerals_per_row(sample, delimiter) for delimiter in _DELIMITERS}
    for fewest in (2, 1):
        scores = {
            delimiter: sum(count >= fewest for count in counts)
            for delimiter, counts in numerals.items()
        }
        if best := max(scores.values()):
            return next(delimiter for delimiter in _DELIMITERS if scores[delimiter] > best / 2)
    return ","


def _numerals_per_row(lines: list[str], delimiter: str) -> list[int]:
    counts = []
    try:
        for row in _rows(lines, delimiter, ""):
            if len(row.cells) > 1:
                counts.append(count_numerals(row.cells))
    except UsageError:
        pass  # if this is the delimiter after all, reading the whole table reports it
    return counts


def _rows(lines: list[str], delimiter: str, source: str) -> Iterator[Row]:
    records = _spaced(lines) if delimiter == " " else _delimited(lines, delimiter, source)
    cells_read = 0
    for line, record in records:
        if (cells_read := cells_read + len(record)) > MAX_CELLS:
            raise UsageError(
                f"{source} is over the limit of {MAX_CELLS:,} cells for a table. "
                "Keep only the rows and columns that are needed."
            )
        if len(record) > MAX_COLUMNS:
            raise UsageError(
                f"{source}, line {line}: over the limit of {MAX_COLUMNS:,} columns for a table. "
                "Keep only the columns that are needed."
            )
        cells = [cell.strip() for cell in record]
        while cells and not cells[-1]:
            cells.pop()
        if not _RULE.fullmatch("".join(cells)):
            yield Row(line, tuple(cells))


def _delimited(lines: list[str], delimiter: str, source: str) -> Iterator[tuple[int, list[str]]]:
    # An open quote swallows the rest of the file without complaint, and so swallows the end mark.
    reader = csv.reader(chain(lines, [_END]), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for record in reader:
            if record == [_END]:
                return
            if record and record[-1].endswith(_END):
                break
            yield line, record
            line = reader.line_num + 1
    except csv.Error:
        pass
    raise UsageError(
        f"{source}, line {line}: a quote is never closed, or a cell is far too long. "
        "Close the quote or shorten the cell."
    )


def _spaced(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    for line, text in enumerate(lines, 1):
        words = _SPACES_BEFORE_CELL.split(text.strip(), MAX_COLUMNS)
        # Names may hold single spaces where columns are set further apart.
        names = re.split(r"\s{2,}", text.strip(), maxsplit=MAX_COLUMNS)
        yield line, names if len(names) > 1 and not count_numerals(words) else words
