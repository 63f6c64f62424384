"""`gpuwatch export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from gpuwatch.cli.options import option


def export(
    session: Annotated[
        str, typer.Argument(metavar="SESSION", help="A file, or a name from `gpuwatch open`.")
    ],
    table: Annotated[
        str, option("--table", metavar="TABLE", help="session, scaling, steps or devices.")
    ] = "session",
    output: Annotated[
        Path | None,
        option("--output", "-o", metavar="FILE", help="Where to write. The default is stdout."),
    ] = None,
    excel: Annotated[
        bool, option("--excel", help="Start with the mark by which Excel knows UTF-8.")
    ] = False,
) -> None:
    """Write one of a session's tables as CSV."""
    from gpuwatch.store.exports import export_table
    from gpuwatch.store.listing import find_session

    export_table(find_session(session), table, output, excel=excel)
