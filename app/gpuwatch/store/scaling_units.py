"""Counts, throughputs and latencies in gpuwatch's units, from those in a header or its cells."""

from __future__ import annotations

import re

from gpuwatch.store.table_cells import numeral
from gpuwatch.store.table_numbers import numbers, quantities, whole_numbers
from gpuwatch.store.tables import Table, words

_MS_PER_UNIT = {
    **dict.fromkeys(("ns", "nsec", "nanos", "nanoseconds"), 1e-6),
    **dict.fromkeys(("us", "μs", "usec", "μsec", "micros", "microseconds"), 1e-3),
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "milliseconds"), 1.0),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1e3),
    **dict.fromkeys(("min", "minutes"), 6e4),
}
_SECONDS_PER_PERIOD = {
    "ms": 1e-3,
    **dict.fromkeys(("s", "sec", "secs", "second"), 1.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hour"), 3600.0),
}
_RATE = re.compile(rf"(?:(\w+) )?\bper ({'|'.join(_SECONDS_PER_PERIOD)})\b")
_ABBREVIATIONS = {
    "rps": "requests per s",
    "rpm": "requests per min",
    "qps": "queries per s",
    "fps": "frames per s",
    "tps": "per s",  # tokens or transactions
    "req": "requests",
    "reqs": "requests",
    "tok": "tokens",
    "img": "images",
    "infer": "inferences",
}
_PREFIX = re.compile(r"([kKMG])(?![^\W\d_])(.*)")
_PREFIX_FACTORS = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_COUNT_NOUNS = (
    "", "x", "worker", "workers", "thread", "threads", "process", "processes",
    "client", "clients", "user", "users", "core", "cores", "gpu", "gpus",
)  # fmt: skip


def time_unit(name: str) -> str | None:
    """The unit of time in a column's name: `p99 (ms)`, `p99_us`, `p99ms`."""
    parts = re.findall(r"[^\W\d_]+", words(name))
    # In a name, "min" is a minimum unless it is in brackets.
    units = (part for part in reversed(parts) if part != "min" or re.search(r"[(\[]min", name))
    return next((unit for unit in units if unit in _MS_PER_UNIT), None)


def counts(table: Table, column: int) -> list[int]:
    values = whole_numbers(table, column, least=1, units=dict.fromkeys(_COUNT_NOUNS, 1.0))
    if None in values:
        row = table.rows[values.index(None)]
        raise table.complaint(row, column, "is not a count. Fill it in or remove the row.")
    return [value for value in values if value is not None]


def latencies_ms(table: Table, column: int, usual_unit: str | None) -> list[float | None]:
    """A column of times. Cells with no unit take the header's, or else `usual_unit`, or ms."""
    name = table.header[column]
    unit = time_unit(name) or usual_unit
    if unit is None:
        written = [(row, found.unit) for row in table.rows if (found := numeral(row.cell(column)))]
        bare = [row for row, cell_unit in written if not cell_unit]
        if bare and len({cell_unit for _, cell_unit in written} - {"", "ms"}) > 0:
            raise table.complaint(bare[0], column, "has no unit, unlike other cells. Add it.")
        if bare:
            table.notes.append(
                f"'{name}' has no unit, so it was read as ms. If it is not, name it "
                f"'{name} (s)' or '{name} (us)'."
            )
    return numbers(table, column, {**_MS_PER_UNIT, "": _MS_PER_UNIT[unit or "ms"]})


def throughputs(table: Table, column: int) -> tuple[list[float | None], str | None]:
    """A column of rates as items a second, and what the items are, if the table says."""
    items, usual_period = _rate_unit(table.header[column]) or (None, 1.0)
    items_in_cells: str | None = None
    values: list[float | None] = []
    for row, quantity in zip(table.rows, quantities(table, column), strict=True):
        if quantity is None:
            values.append(None)
            continue
        value, unit = quantity
        if prefixed := _PREFIX.fullmatch(unit):
            value, unit = value * _PREFIX_FACTORS[prefixed[1]], prefixed[2]
        rate_unit = _rate_unit(unit) if unit else (None, usual_period)
        if rate_unit is None:
            raise table.complaint(row, column, "is not a rate. Write it as 120 or 120 items/s.")
        items_in_cells = items_in_cells or rate_unit[0]
        if rate_unit[0] not in (None, items_in_cells):
            problem = f"is not in {items_in_cells}, as the rows above are. Use one unit."
            raise table.complaint(row, column, problem)
        values.append(value / rate_unit[1])
    return values, items_in_cells or items


def _rate_unit(text: str) -> tuple[str | None, float] | None:
    """What is counted and in how many seconds: `tokens/min` gives tokens and 60."""
    spelled_out = " ".join(_ABBREVIATIONS.get(word, word) for word in words(text).split())
    if (match := _RATE.search(spelled_out)) is None:
        return None
    items = None if match[1] in (None, "throughput", "rate", "1") else match[1]
    return items, _SECONDS_PER_PERIOD[match[2]]
