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
    from gpuwatch.cli.printing import print_lines
    from gpuwatch.engine.catalog import find_workload, registered
    from gpuwatch.engine.describe import describe_all
    from gpuwatch.engine.request import Recipe
    from gpuwatch.errors import UsageError
    from gpuwatch.render.lines import Line, Span, clean
    from gpuwatch.render.workloads import parameter_lines

    targets = [find_workload(workload)] if workload else list(registered().values())
    descriptions = describe_all([Recipe(target=target) for target in targets])
    lines: list[Line] = []
    for target, description in zip(targets, descriptions, strict=True):
        name = Span(clean(target.label), "accent bold")
        if isinstance(description, UsageError):
            if workload:
                raise description
            lines += [(name, Span(f"  {clean(str(description))}", "bad")), ()]
            continue
        lines.append((name, Span(f"  {clean(description.summary)}")))
        lines.append((Span(f"  Counts {clean(description.unit)}.", "muted"),))
        lines += [*((Span("  "), *line) for line in parameter_lines(description)), ()]
    hint = "Set a parameter with -p KEY=VALUE. Your own workload is file.py:NAME or module:NAME."
    print_lines([*lines, (Span(hint, "muted"),)])
