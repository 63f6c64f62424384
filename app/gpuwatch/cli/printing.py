"""Prints results to a terminal, a pipe or a file."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from rich.console import Console
from rich.text import Text

from gpuwatch.render.lines import Line, Span, clean, to_ascii
from gpuwatch.render.palette import TERMINAL

if TYPE_CHECKING:
    from gpuwatch.records.results import Result

_WIDTH_OF_A_FILE = 160


def has_terminal() -> bool:
    """Whether a dashboard can be shown."""
    return all(map(os.isatty, range(3))) and os.environ.get("TERM") != "dumb"


def lacks_unicode(stream: TextIO) -> bool:
    return not (stream.encoding or "").lower().startswith("utf")


def output_width() -> int:
    return Console().width if sys.stdout.isatty() else _WIDTH_OF_A_FILE


def as_rich_text(line: Line, ascii_only: bool) -> Text:
    convert = to_ascii if ascii_only else str
    text = Text.assemble(*((convert(span.text), TERMINAL.style(span.ink)) for span in line))
    text.rstrip()
    return text


def print_lines(lines: Iterable[Line], *, ascii_only: bool = False) -> None:
    console = Console(soft_wrap=True)
    with console.capture() as captured:
        for line in lines:
            console.print(as_rich_text(line, ascii_only or lacks_unicode(sys.stdout)))
    print(captured.get(), end="", flush=True)


def print_note(text: str) -> None:
    print(f"Note: {clean(text)}", file=sys.stderr)


def print_result(
    result: Result, max_p99_ms: float | None, *, as_json: bool, with_plot: bool, ascii_only: bool
) -> None:
    if as_json:
        print(json.dumps(result.to_dict(), indent=2), flush=True)
    else:
        from gpuwatch.render.summary import summary

        lines = summary(result.series, max_p99_ms, output_width(), with_plot=with_plot)
        print_lines(lines, ascii_only=ascii_only)


def print_paths(
    session: Path, csvs: Iterable[Path | None], cut_short: Collection[Path] = ()
) -> None:
    lines: list[Line] = [()]
    for kind, path in [("Session", session), *(("CSV", path) for path in csvs if path)]:
        remark = Span(" (incomplete: writing to it failed)" if path in cut_short else "", "bad")
        lines.append((Span(f"{kind}: ", "muted"), Span(clean(str(path))), remark))
    print_lines(lines)
