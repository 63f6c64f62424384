"""`gpuwatch fit`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from gpuwatch.cli import options
from gpuwatch.errors import UsageError

_MOST_SERIES, _MOST_POINTS = 256, 10_000


def _column(name: str, holds: str) -> object:
    return options.option(f"--{name}-column", metavar="NAME", help=f"The column of {holds}.")


def fit(
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="A CSV of counts and throughputs; - is stdin.")
    ],
    max_p99: options.MaxP99 = None,
    workers_column: Annotated[str | None, _column("workers", "worker counts")] = None,
    throughput_column: Annotated[str | None, _column("throughput", "throughputs")] = None,
    p99_column: Annotated[str | None, _column("p99", "p99 latencies")] = None,
    ascii_only: options.Ascii = False,
    as_json: options.Json = False,
) -> None:
    """Give the answer for a table that was measured elsewhere."""
    from gpuwatch.analysis.table_answer import answer_from_table
    from gpuwatch.cli.printing import print_note, print_result
    from gpuwatch.engine.options import parse_duration_ms
    from gpuwatch.records.results import Result
    from gpuwatch.store.scaling_table import read_scaling_table

    max_p99_ms = None if max_p99 is None else parse_duration_ms(max_p99)
    measured = read_scaling_table(
        table,
        workers_column=workers_column,
        throughput_column=throughput_column,
        p99_column=p99_column,
        on_note=print_note,
    )
    _require_few(len(measured), _MOST_SERIES, "series")
    _require_few(sum(len(each.points) for each in measured), _MOST_POINTS, "points")
    result = Result(series=tuple(answer_from_table(each, max_p99_ms) for each in measured))
    print_result(result, max_p99_ms, as_json=as_json, with_plot=True, ascii_only=ascii_only)


def _require_few(count: int, most: int, what: str) -> None:
    if count > most:
        raise UsageError(
            f"The table has {count:,} {what}, over the limit of {most:,} for a fit. Keep only the "
            "rows that are needed, and check that --workers-column is the column of counts."
        )
