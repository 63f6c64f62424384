"""`gpuwatch compare`."""

from __future__ import annotations

import json
import re
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpuwatch.cli import options
from gpuwatch.errors import UsageError

if TYPE_CHECKING:
    from gpuwatch.analysis.compare import Differences, Side


def compare(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The session to compare against.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The session to judge.")],
    fail_over: Annotated[
        str | None,
        options.option(
            "--fail-over",
            metavar="PERCENT",
            help="Exit 1 on a regression beyond both this, such as 5%, and the noise.",
        ),
    ] = None,
    ascii_only: options.Ascii = False,
    as_json: options.Json = False,
) -> None:
    """Show what changed between two sessions, point by point."""
    from gpuwatch.analysis import compare as analysis
    from gpuwatch.cli.printing import output_width, print_lines
    from gpuwatch.render.differences import differences_lines

    fail_over_pct = None if fail_over is None else _parse_percent(fail_over)
    before, after = _read(old), _read(new)
    found = analysis.compare(before, after, fail_over_pct)
    if not found.points:
        raise UsageError(f"There is nothing to compare: {_why_not(found)}")
    if as_json:
        print(json.dumps(_as_json(before, after, found), indent=2), flush=True)
    else:
        print_lines(differences_lines(found, output_width()), ascii_only=ascii_only)
    if fail_over_pct is not None and found.regressions:
        raise typer.Exit(1)


def _parse_percent(text: str) -> float:
    number = re.fullmatch(r"\s*([0-9]{1,6}(?:\.[0-9]*)?|\.[0-9]+)\s*(%?)\s*", text)
    if not number:
        raise UsageError(f"--fail-over: cannot read '{text}'. Write a percentage, like 5% or 0.5%.")
    if 0 < (value := float(number[1])) < 1 and not number[2]:
        raise UsageError(
            f"--fail-over: '{text}' could mean {value:g}% or {100 * value:g}%. "
            "Write a percentage with its sign."
        )
    return value


def _read(name: str) -> Side:
    from gpuwatch.cli.printing import print_note
    from gpuwatch.store.listing import find_session
    from gpuwatch.store.sides import read_side, shareable_overview

    overview = shareable_overview(find_session(name))
    if not overview.result.series:
        raise UsageError(f"{overview.path} has no points. Give a session that measured something.")
    if not overview.ended:
        print_note(f"{overview.path} is unfinished, or was cut off.")
    return read_side(overview)


def _why_not(found: Differences) -> str:
    from gpuwatch.analysis.matching import nearest_difference
    from gpuwatch.render.differences import described

    if found.matches.pairs:
        counts = ",".join(str(point.workers) for point in found.matches.pairs[0][0].points)
        return f"the sessions have no worker count in common. Sweep again with -w {counts}."
    nearest = nearest_difference(found.matches.only_old, found.matches.only_new)
    return (
        f"no series has the same settings in both. The nearest differ in {described(nearest)}. "
        "Repeat the same sweep, or see both together with `gpuwatch report`."
    )


def _as_json(old: Side, new: Side, found: Differences) -> dict[str, Any]:
    return {
        "format": 1,
        "fail_over_pct": found.fail_over_pct,
        "regressions": len(found.regressions),
        "points": [*map(asdict, found.points)],
        "environment": {name: {"old": was, "new": now} for name, was, now in found.environment},
        "only_old": [series.series for series in found.matches.only_old],
        "only_new": [series.series for series in found.matches.only_new],
        "old": old.result.to_dict(),
        "new": new.result.to_dict(),
    }
