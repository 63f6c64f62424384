"""`gpuwatch list`."""

from __future__ import annotations

from typing import Annotated

import typer


def list_workloads(
    workload: Annotated[
        str | None,
        typer.Argument(metavar="[WORKLOAD]", help="Show only this one, which may be your own."),
    ] = None,
) -> None:
    """Show the workloads and their parameters."""
    from gpuwatch.cli.printing import output_width, print_lines
    from gpuwatch.engine.catalog import find_workload
    from gpuwatch.engine.describe import describe_all, list_registered
    from gpuwatch.engine.request import Recipe
    from gpuwatch.errors import UsageError
    from gpuwatch.render.lines import Line, Span, wrap
    from gpuwatch.render.workloads import workload_lines

    if workload:
        (described,) = describe_all([Recipe(target=find_workload(workload))])
        if isinstance(described, UsageError):
            raise described
    outcomes = {workload: described} if workload else list_registered()
    lines: list[Line] = []
    width = output_width()
    for name, outcome in outcomes.items():
        lines += workload_lines(name, outcome, width)
        lines.append(())
    hint = "Set a parameter with -p KEY=VALUE. Your own workload is file.py:NAME or module:NAME."
    print_lines([*lines, *wrap((Span(hint, "muted"),), width)])
