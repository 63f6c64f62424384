"""`gpuwatch doctor`."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Any

from gpuwatch.cli import options

if TYPE_CHECKING:
    from gpuwatch.engine.rig import Rig
    from gpuwatch.records.checks import Check
    from gpuwatch.render.lines import Line

# A folder's name tells of a user or a project, so only what follows the last slash is kept.
_FOLDERS = re.compile(r"(?<![\w.])/(?!dev/|proc/)(?:[^\s/'\"]+/)+")


def doctor(
    pythons: Annotated[
        list[str] | None,
        options.option("--python", metavar="PATH", help="An interpreter to test. Repeatable."),
    ] = None,
    as_json: options.Json = False,
    ascii_only: options.Ascii = False,
) -> None:
    """Show what a bug report needs, and test the timing on each device."""
    import asyncio

    from gpuwatch.cli.printing import print_lines
    from gpuwatch.engine.options import find_python
    from gpuwatch.engine.reaping import Reaper
    from gpuwatch.engine.rig import Rig

    def show(lines: Iterable[Line]) -> None:
        if not as_json:
            print_lines(lines, ascii_only=ascii_only)

    interpreters = list(dict.fromkeys(map(find_python, pythons or ()))) or [sys.executable]
    with (
        contextlib.closing(Reaper()) as reaper,
        contextlib.closing(Rig(lambda _: None, reaper)) as rig,
    ):
        facts, checks = asyncio.run(_examine(rig, interpreters, show))
    if as_json:
        document = {"format": 1, "environment": facts, "checks": [*map(asdict, checks)]}
        print(json.dumps(document, indent=2), flush=True)
    sys.exit(int(any(check.outcome == "failed" for check in checks)))


async def _examine(
    rig: Rig, pythons: Sequence[str], show: Callable[[Iterable[Line]], None]
) -> tuple[dict[str, Any], list[Check]]:
    """Each finding shows as it is made, so that a hang leaves the earlier ones on the screen."""
    from gpuwatch.cli.printing import output_width
    from gpuwatch.engine.doctor import check_python, first_report
    from gpuwatch.engine.findings import driver_checks
    from gpuwatch.render.doctor import check_lines, conclusion, fact_lines
    from gpuwatch.render.lines import Span
    from gpuwatch.sensors.environment import describe_environment

    checks: list[Check] = []

    def note(check: Check) -> None:
        checks.append(replace(check, detail=_without_folders(check.detail)))
        show(check_lines(checks[-1], output_width()))

    report = await first_report(rig)
    facts = describe_environment(report) | _further_facts(rig)
    show([*fact_lines(facts, report.gpus, output_width()), ()])
    for check in driver_checks(report):
        note(check)
    for number, python in enumerate(pythons, 1):
        several = len(pythons) > 1
        show([(), (Span(f"--python {number} of {len(pythons)}", "text bold"),)] * several)
        async for check in check_python(rig, python):
            note(replace(check, python=number))
    show([(), conclusion(checks)])
    return facts, checks


def _without_folders(text: str) -> str:
    home = os.environ.get("HOME", "").rstrip("/")  # which may have a space in it
    return _FOLDERS.sub(".../", text.replace(f"{home}/", "/home/") if home else text)


def _further_facts(rig: Rig) -> dict[str, Any]:
    size = "{}x{}".format(*shutil.get_terminal_size()) if sys.stdout.isatty() else "not attached"
    terminal = [os.environ.get("TERM"), os.environ.get("COLORTERM"), sys.stdout.encoding, size]
    return {
        "textual_version": _version("textual"),
        "pynvml_version": _version("nvidia-ml-py"),
        "gpu_driver_cuda": rig.gpu_poller.cuda_version,
        "terminal": ", ".join(filter(None, terminal)),
    }


def _version(package: str) -> str | None:
    from importlib import metadata

    with contextlib.suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    return None
