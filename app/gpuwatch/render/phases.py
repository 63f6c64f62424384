"""A step's time, split by `worker.phase`."""

from __future__ import annotations

from collections.abc import Mapping

from gpuwatch.figures import duration, percent
from gpuwatch.render.lines import Line, Span, clean, crop, join
from gpuwatch.render.palette import series_ink

_REST_WORTH_NAMING = 0.02
_OVERLAP = 1.02
_LONGEST_NAME = 20
_CELLS = "■▪"  # in turn, so that neighbours differ without colour too


def phase_split(phases_ms: Mapping[str, float], step_ms: float | None, bar_width: int) -> Line:
    """A bar, then each phase with its time."""
    bar = phase_bar(phases_ms, step_ms, bar_width)
    return join(Span("  "), [bar, *phase_labels(phases_ms, step_ms)])


def phase_labels(phases_ms: Mapping[str, float], step_ms: float | None) -> list[Line]:
    parts, whole_ms = _parts(phases_ms, step_ms)
    return [
        (
            *crop((Span(clean(name), ink),), _LONGEST_NAME),
            Span(f" {duration(ms)}"),
            Span(f" {percent(100 * ms / whole_ms)}" if whole_ms else "", "muted"),
        )
        for name, ms, ink in parts
    ]


def phase_bar(phases_ms: Mapping[str, float], step_ms: float | None, width: int) -> Line:
    """Nested phases overlap, so they get none."""
    parts, whole_ms = _parts(phases_ms, step_ms)
    if not (width and 0 < sum(phases_ms.values()) <= _OVERLAP * whole_ms):
        return ()
    bar, drawn, so_far_ms = [], 0, 0.0
    for at, (_, ms, ink) in enumerate(parts):
        so_far_ms += ms
        cells = min(width, round(width * so_far_ms / whole_ms)) - drawn
        bar.append(Span(_CELLS[at % 2] * cells, ink))
        drawn += cells
    return tuple(bar)


def _parts(
    phases_ms: Mapping[str, float], step_ms: float | None
) -> tuple[list[tuple[str, float, str]], float]:
    """The name, time and ink of each, and the time of the whole."""
    parts = [(name, ms, series_ink(at)) for at, (name, ms) in enumerate(phases_ms.items(), 1)]
    timed_ms = sum(phases_ms.values())
    whole_ms = step_ms or timed_ms
    if whole_ms - timed_ms > _REST_WORTH_NAMING * whole_ms:
        parts.append(("the rest", whole_ms - timed_ms, "muted"))
    return parts, whole_ms
