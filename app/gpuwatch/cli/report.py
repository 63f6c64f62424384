"""`gpuwatch report`."""

from __future__ import annotations

import logging
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from gpuwatch.cli.options import option


def report(
    sessions: Annotated[
        list[str],
        typer.Argument(metavar="SESSION...", help="Files, or names from `gpuwatch open`."),
    ],
    output: Annotated[
        Path | None,
        option("--output", "-o", metavar="FILE", help="The page. The default is a new name."),
    ] = None,
) -> None:
    """Write one web page that needs no network. Several sessions share its charts."""
    from gpuwatch.render.lines import clean
    from gpuwatch.store.listing import find_session
    from gpuwatch.store.names import free_names

    paths, page = [*map(find_session, sessions)], output or free_names(Path(), ".html")[0]
    # No backend is used, yet matplotlib will not load with one that it lacks, such as a notebook's.
    os.environ.pop("MPLBACKEND", None)
    # Under a read-only home it keeps its cache in a temporary folder, which needs no warning.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    from gpuwatch.report.page import write_report

    write_report(paths, page)
    if page.is_file():
        print(f"Report: {clean(str(page))}", file=sys.stderr)
