"""`gpuwatch plan`."""

from __future__ import annotations

import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from gpuwatch.cli import options
from gpuwatch.cli.options import option
from gpuwatch.errors import UsageError

_STDOUT = Path("-")
_SMALLEST, _LARGEST = 1e-9, 1e15  # costs made of these stay finite


def plan(
    profile: Annotated[
        Path, typer.Argument(metavar="PROFILE", help="A CSV from `gpuwatch layers`; - is stdin.")
    ],
    gpus: Annotated[int, option("--gpus", metavar="N", help="How many GPUs there are.")],
    global_batch: Annotated[
        int, option("--global-batch", metavar="B", help="Samples in an iteration, over all GPUs.")
    ],
    limit: Annotated[
        float,
        option("--limit", metavar="X", help="The GPU time a layer may take, against one GPU's."),
    ] = 2.0,
    bandwidth: Annotated[
        float, option("--bandwidth", metavar="GB/S", help="Between GPUs, in GB a second.")
    ] = 266,
    latency: Annotated[
        float, option("--latency", metavar="US", help="Of one message, in microseconds.")
    ] = 40,
    seq_len: Annotated[
        int | None, option("--seq-len", metavar="N", help="Which of the profile's lengths.")
    ] = None,
    world_size: Annotated[
        int | None, option("--world-size", metavar="N", help="Which of the profile's world sizes.")
    ] = None,
    output: Annotated[
        Path | None,
        option("--output", "-o", metavar="FILE.json", help="Save the plan, for `burst` to run."),
    ] = None,
    dot: Annotated[
        Path | None, option("--dot", metavar="FILE", help="Draw it for Graphviz; - is stdout.")
    ] = None,
    ascii_only: options.Ascii = False,
    as_json: options.Json = False,
) -> None:
    """Predict how many GPUs each layer should get."""
    from gpuwatch.analysis.plan_costs import Network
    from gpuwatch.analysis.planner import make_plan
    from gpuwatch.cli.printing import output_width, print_lines, print_note
    from gpuwatch.render.lines import Span, clean
    from gpuwatch.render.plan_dot import plan_dot
    from gpuwatch.render.plan_summary import plan_summary
    from gpuwatch.render.plan_words import caveats, measuring_command
    from gpuwatch.store.plan_files import write_plan_files
    from gpuwatch.store.plan_profile import read_profile

    _check("--gpus", gpus, 1, "a count of 1 or more")
    _check("--global-batch", global_batch, 1, "a count of 1 or more")
    _check("--limit", limit, _SMALLEST, "a ratio above 0, such as 2, or 1000 for hardly any limit")
    _check("--bandwidth", bandwidth, _SMALLEST, "GB a second, above 0, such as 266")
    _check("--latency", latency, 0, "microseconds, 0 or more, such as 40")
    as_json, as_dot = as_json or output == _STDOUT, dot == _STDOUT
    if as_json and as_dot:
        raise UsageError("The JSON and the drawing cannot both go to stdout. Give --dot a file.")
    output, dot = (None if path == _STDOUT else path for path in (output, dot))
    measured = read_profile(profile, seq_len=seq_len, world_size=world_size, on_note=print_note)
    saved = make_plan(measured, gpus, global_batch, limit, Network(bandwidth, latency))
    write_plan_files(saved, profile, output, dot)
    for caveat in caveats(saved):
        print_note(caveat)
    if as_json or as_dot:
        # Graphviz reads UTF-8, whatever the locale.
        sys.stdout.buffer.write((saved.to_json() if as_json else plan_dot(saved)).encode())
        sys.stdout.flush()
        return
    print_lines(plan_summary(saved, output_width()), ascii_only=ascii_only)
    paths = [(kind, path) for kind, path in (("Plan", output), ("Graphviz", dot)) if path]
    lines = [(Span(f"{kind}: ", "muted"), Span(clean(str(path)))) for kind, path in paths]
    if output and (command := measuring_command(saved, output)):
        lines.append((Span("If the profile is of gpt2, measure it: ", "muted"), Span(command)))
    print_lines([(), *lines] if lines else [], ascii_only=ascii_only)


def _check(name: str, value: float, least: float, expected: str) -> None:
    if not least <= value <= _LARGEST:
        problem = "is too large" if _LARGEST < value < math.inf else "cannot be used"
        raise UsageError(f"{name} {value} {problem}. Give {expected}.")
