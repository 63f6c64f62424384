"""Which columns of someone else's table hold the count, the throughput and the latencies."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpuwatch.errors import UsageError
from gpuwatch.store.scaling_units import time_unit
from gpuwatch.store.table_cells import numeral
from gpuwatch.store.table_numbers import is_numeric
from gpuwatch.store.tables import Table, words

# Patterns are matched against a name's `words`. Where there are several, the earlier one wins.
_COUNT = (
    r"^(workers|concurrency)$",
    r"^(?!.*\bper\b).*\b(n?workers?|n?threads?|concurrency|process(es)?|n?procs?|clients|users"
    r"|vus|connections|replicas|instances|ranks|parallelism|world size)\b",
    r"^((n|num|number of) ?)?(count|cores|cpus|gpus|nodes|processors|jobs|load)$|^n$",
)
_NOT_A_TOTAL = r"^(?!.*\b(errors?|fail\w*|std\w*|low|high|per (worker|thread|process|gpu))\b).*"
_THROUGHPUT = (
    r"^items per s$",
    _NOT_A_TOTAL + r"\b(throughput|thruput|tput)\b",
    _NOT_A_TOTAL + r"\b([rqtif]p[sm]|ops|iops|per (s|secs?|second|min|minute|h|hour))\b",
    r"^(rate|x|speed)$",
)
_P99 = r"(?<![0-9.])(p ?99|q99|99th|99 ?%|99 (percentile|pct))(?![.0-9]| 9)"
_OTHER_LATENCIES = {
    "mean_ms": r"\b(mean|avg|average)\b",
    "p50_ms": r"\b(p50|median|50th)\b",
    "p90_ms": r"\b(p90|90th)\b",
    "max_ms": r"\b(max|maximum)\b",
}
_LATENCY = r"\b(latency|lat|response time)\b"
_STATISTIC = r"[0-9]|\b(mean|avg|average|median|min|max|minimum|maximum|std\w*)\b"
_TIME = rf"{_LATENCY}|\bp[0-9]{{2,3}}\b|\b(time|duration|elapsed|runtime)\b"
_ROW_LABEL = r"^(|column 1|unnamed 0|index|id|row|no|run|trial|repeat)$"


@dataclass(frozen=True, kw_only=True)
class Columns:
    workers: int
    throughput: int
    latencies: dict[str, int]  # by the field of Point that each fills


def choose_columns(
    table: Table, *, workers: str | None, throughput: str | None, p99: str | None
) -> Columns:
    """The columns that the user named, and the rest by their names or contents."""
    named = [None if name is None else table.column(name) for name in (workers, throughput, p99)]
    taken = [column for column in named if column is not None]
    if len(set(taken)) < len(taken):
        raise UsageError("Two of the column options name the same column. Give each its own.")
    count, rate, tail = named
    free = [i for i in range(len(table.header)) if i not in taken and is_numeric(table, i)]
    times = [column for column in free if _is_time(table, column)]
    others = [column for column in free if column not in times]

    if rate is None:
        rate = _by_name(table, others, _THROUGHPUT, "the throughput", "--throughput-column")
    others = [column for column in others if column != rate]
    if count is None:
        count = _by_name(table, others, _COUNT, "the worker count", "--workers-column")
    if count is None or rate is None:
        count, rate = _by_content(table, [i for i in others if i != count], count, rate)

    if tail is None:
        tail = _p99_column(table, times)
    latencies = {} if tail is None else {"p99_ms": tail}
    for field, pattern in _OTHER_LATENCIES.items():
        if len(found := _matching(table, times, pattern)) == 1:
            latencies[field] = found[0]
    return Columns(workers=count, throughput=rate, latencies=latencies)


def _matching(table: Table, columns: Sequence[int], pattern: str) -> list[int]:
    return [column for column in columns if re.search(pattern, words(table.header[column]))]


def _is_time(table: Table, column: int) -> bool:
    if any(_matching(table, [column], pattern) for pattern in _THROUGHPUT):
        return False
    named_so = _matching(table, [column], f"{_TIME}|{_P99}")
    return bool(named_so or time_unit(table.header[column]))


def _by_name(
    table: Table, columns: Sequence[int], patterns: Sequence[str], role: str, option: str
) -> int | None:
    matches = [found for pattern in patterns if (found := _matching(table, columns, pattern))]
    # A column that never changes is a setting, such as one thread for each of N processes.
    varying = [kept for found in matches if (kept := [i for i in found if _varies(table, i)])]
    found = next(iter(varying or matches), [])
    if len(found) > 1:
        raise UsageError(
            f"{table.source}: {role} could be any of {_listed(table, found)}. Choose with {option}."
        )
    return found[0] if found else None


def _by_content(
    table: Table, columns: list[int], count: int | None, rate: int | None
) -> tuple[int, int]:
    """Of two unfamiliar columns, the whole-number one is the count, or else the first."""
    missing = {"the worker count": count is None, "the throughput": rate is None}
    if len(columns) > sum(missing.values()):
        columns = [column for column in columns if not _numbers_the_rows(table, column)]
    if len(columns) != sum(missing.values()):
        numeric = [i for i in range(len(table.header)) if is_numeric(table, i)]
        roles = " and ".join(role for role, is_missing in missing.items() if is_missing)
        options = ["--workers-column"] * (count is None) + ["--throughput-column"] * (rate is None)
        raise UsageError(
            f"{table.source}: cannot tell {roles}. Its columns of numbers are: "
            f"{_listed(table, numeric) or 'none'}. Choose with {' and '.join(options)}."
        )
    columns.sort(key=lambda column: not _is_whole(table, column))
    count = columns[0] if count is None else count
    rate = columns[-1] if rate is None else rate
    table.notes.append(
        f"Took '{table.header[count]}' as the worker count and '{table.header[rate]}' as the "
        "throughput. --workers-column and --throughput-column choose others."
    )
    return count, rate


def _p99_column(table: Table, times: Sequence[int]) -> int | None:
    if (found := _by_name(table, times, [_P99], "p99", "--p99-column")) is not None:
        return found
    latencies = _matching(table, times, _LATENCY)
    if len(latencies) == 1 and not _matching(table, latencies, _STATISTIC):
        table.notes.append(f"Took '{table.header[latencies[0]]}' as the p99 latency.")
        return latencies[0]
    if times:
        table.notes.append(
            f"No column is named p99. --p99-column can put {_listed(table, times)} in its place."
        )
    return None


def _varies(table: Table, column: int) -> bool:
    return any(row.cell(column) != table.rows[0].cell(column) for row in table.rows)


def _is_whole(table: Table, column: int) -> bool:
    """Whether all are whole numbers. The likes of 1.234 count as fractions."""
    numerals = (numeral(row.cell(column)) for row in table.rows)
    return all(min(found.values).is_integer() for found in numerals if found)


def _numbers_the_rows(table: Table, column: int) -> bool:
    if table.header[0] == "column 1" and table.header[-1].startswith("column "):
        return False  # with no header at all, 1, 2, 3 may as well be the counts
    return bool(_matching(table, [column], _ROW_LABEL))


def _listed(table: Table, columns: Sequence[int]) -> str:
    return ", ".join(f"'{table.header[column]}'" for column in columns)
