"""The scaling table and its answer, to paste into a pull request."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from gpuwatch.analysis.secrets import Redactor
from gpuwatch.records.results import Series
from gpuwatch.records.workloads import as_text
from gpuwatch.render.lines import Line, clean
from gpuwatch.render.names import series_names, short_workload
from gpuwatch.render.point_cells import (
    USE_CELLS,
    Cells,
    entries_of,
    is_best,
    known_columns,
    remarks,
    speed_columns,
)
from gpuwatch.render.sentences import answer, comparison

_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$]")
# GitHub makes mentions, issue links and emoji after it has read the backslashes, but never in code.
_LIVE_WORD = re.compile(r"(\S*(?:@\w|#\d|:\w+:|://|www\.)\S*)")


def scaling_markdown(all_series: Sequence[Series], max_p99_ms: float | None) -> str:
    all_series = [*map(Redactor(os.environ).series, all_series)]
    measured = [series for series in all_series if series.points]
    if not measured:
        return "Nothing was measured.\n"
    names, entries = series_names(all_series), entries_of(measured)
    figures = [*speed_columns(measured), *known_columns(entries, USE_CELLS)]
    statuses = [
        ", ".join([*map(_escaped, remarks(point)), *["**best**"] * is_best(series, point)])
        for series, point in entries
    ]
    columns = [
        Cells("series", [_escaped(names[series.series]) for series, _ in entries]),
        Cells("workers", [str(point.workers) for _, point in entries]),
        *(Cells(_escaped(each.title), [*map(_escaped, each.texts)]) for each in figures),
        Cells("status", statuses),
    ]
    paragraphs = [_escaped(_what_ran(measured)), "\n".join(_table(columns))]
    for series in measured:
        name = f"**Series {_escaped(names[series.series]).strip()}.** " * (len(measured) > 1)
        paragraphs.append(name + _sentence(answer(series, max_p99_ms)))
    if verdict := comparison(all_series):
        paragraphs.append(_sentence(verdict))
    return "\n\n".join(paragraphs) + "\n"


def _what_ran(all_series: Sequence[Series]) -> str:
    """What all series have in common. Their names say the rest."""
    first, *others = (
        [
            short_workload(each.workload or ""),
            *(f"{name}={as_text(value)}" for name, value in (each.params or {}).items()),
            each.device and f"on {each.device}",
            each.load != "loop" and each.load and f"under {each.load}",
        ]
        for each in all_series
    )
    common = [part for part in first if part and all(part in each for each in others)]
    return f"Measured with gpuwatch: {' '.join(common) or 'several workloads'}"


def _table(columns: Sequence[Cells]) -> Iterable[str]:
    """Padded, so that it reads well where Markdown is not drawn. Only figures go to the right."""
    padded = []
    for column in columns:
        cells = [column.title, *column.texts]
        width, is_text = max(3, *map(cell_len, cells)), column in (columns[0], columns[-1])
        gaps = ((text, " " * (width - cell_len(text))) for text in cells)
        title, *texts = (text + gap if is_text else gap + text for text, gap in gaps)
        padded.append([title, "-" * (width - 1) + ("-" if is_text else ":"), *texts])
    return (f"| {' | '.join(row)} |" for row in zip(*padded, strict=True))


def _sentence(line: Line) -> str:
    """With its first, bold words kept bold, which also keeps a name from starting a list."""
    (lead, _), *rest = line
    return f"**{_escaped(lead).strip()}**{_escaped(''.join(span.text for span in rest))}"


def _escaped(text: str) -> str:
    parts = _LIVE_WORD.split(clean(text))
    return "".join(
        _as_code(part) if at % 2 else _MARKUP.sub(r"\\\g<0>", part) for at, part in enumerate(parts)
    )


def _as_code(word: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
    gap = " " * (len(fence) > 1)
    return f"{fence}{gap}{word}{gap}{fence}".replace("|", r"\|")
