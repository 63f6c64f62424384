"""The tiny graphs that stand beside figures."""

from __future__ import annotations

from collections.abc import Sequence

from gpuwatch.figures import UNKNOWN, percent
from gpuwatch.records.evidence import TimeSplit
from gpuwatch.render.lines import Line, Span, join

_BARS = "▁▂▃▄▅▆▇"  # no full block, which would run into the row above
SPLIT_PARTS = {
    "running": ("running", "good"),
    "device": ("GPU", "series0"),
    "gil": ("GIL", "gil"),
    "core": ("core", "warn"),
    "lock": ("lock", "series1"),
    "communication": ("comm", "series4"),
    "other": ("other", "muted"),
}
_WAIT_WORTH_NAMING = 0.15


def sparkline(values: Sequence[float | None], width: int, top: float, ink: str) -> Line:
    """From zero up to `top`. Where there are more values than cells, a cell shows its highest."""
    per_cell = max(1, -(-len(values) // max(1, width)))
    groups = [values[max(0, end - per_cell) : end] for end in range(len(values), 0, -per_cell)]
    cells = []
    for group in reversed(groups):
        value = max((each for each in group if each is not None), default=None)
        level = round((len(_BARS) - 1) * min(1.0, value / top)) if value and top else 0
        cells.append(" " if value is None else _BARS[level])
    return (Span("".join(cells).rjust(width), ink),)


def meter(share: float | None, width: int, ink: str) -> Line:
    if share is None:
        return (Span(" " * width),)
    filled = round(width * min(max(share, 0.0), 1.0))
    return (Span("■" * filled, ink), Span("▪" * (width - filled), "frame"))


def split_bar(split: TimeSplit | None, width: int, most_named: int) -> Line:
    """Running is solid and waiting is small, so that it reads without colour too."""
    if split is None:
        return (Span(UNKNOWN, "muted"),)
    shares = {part: getattr(split, part) or 0.0 for part in SPLIT_PARTS}
    spans, drawn, total = [], 0, 0.0
    for part, share in shares.items():
        total += share
        cells = min(width, round(total * width)) - drawn
        drawn += cells
        spans.append(Span(("■" if part == "running" else "▪") * cells, SPLIT_PARTS[part][1]))
    waits = sorted(list(shares)[1:], key=shares.__getitem__, reverse=True)
    named = [wait for wait in waits[:most_named] if shares[wait] >= _WAIT_WORTH_NAMING]
    labels = (
        (Span(f"{SPLIT_PARTS[part][0]} {percent(100 * shares[part])}", SPLIT_PARTS[part][1]),)
        for part in named or ["running"]
    )
    return join(Span(" "), [tuple(spans) if width else (), *labels])
