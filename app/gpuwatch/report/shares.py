"""Where each point's time goes: in which waits, and in which phases."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from markupsafe import Markup

from gpuwatch.records.results import Point
from gpuwatch.records.steps import Floats
from gpuwatch.render.lines import clean
from gpuwatch.report import svg
from gpuwatch.report.rows import Row, choose_rows, left_out, rows_figure
from gpuwatch.report.sessions import Shown
from gpuwatch.report.svg import Chart, Key, colour

_LABELLED_PCT = 11
_PHASE_INKS = ("link", "lock", "gil", "good", "core", "device")
_WAITS = {
    "running": Key("■", "good", "running"),
    "device": Key("■", "device", "waiting for the GPU"),
    "gil": Key("■", "gil", "waiting for the GIL"),
    "core": Key("■", "core", "waiting for a core"),
    "lock": Key("■", "lock", "waiting for a lock"),
    "communication": Key("■", "link", "communication"),
    "other": Key("■", "idle", "sleep, I/O and other waits"),
}


def split_chart(shown: Sequence[Shown]) -> Chart | None:
    def split(each: Shown, point: Point) -> Mapping[str, float]:
        return point.time_split or each.session.history.split((each.number, point.workers))

    if not (rows := choose_rows(shown, split)):
        return None
    title, bars = "Split of time", _bars(rows, split, _WAITS)
    caption = f"Shares of the workers' time, read from outside them.{left_out(shown, rows)}"
    return Chart(title, caption, _draw_bars(rows, bars, svg.HALF_PT, title), [*bars])


def phases_chart(shown: Sequence[Shown]) -> Chart | None:
    totals: Counter[str] = Counter()
    for point in (point for each in shown for point in each.series.points):
        totals.update(point.phases_ms or {})
    longest = {name for name, _ in totals.most_common(len(_PHASE_INKS))}
    names = [name for name in totals if name in longest]
    keys = {name: Key("■", _PHASE_INKS[at], clean(name)) for at, name in enumerate(names)}

    def shares(_: Shown, point: Point) -> Mapping[str, float]:
        phases = {name: ms for name, ms in (point.phases_ms or {}).items() if name in keys}
        # One phase may lie inside another.
        whole_ms = max(point.mean_ms or 0.0, sum(phases.values()))
        if not (phases and whole_ms):
            return {}
        rest = {"": 1 - sum(phases.values()) / whole_ms}
        return rest | {name: ms / whole_ms for name, ms in phases.items()}

    if not (rows := choose_rows(shown, shares)):
        return None
    bars = _bars(rows, shares, keys | {"": Key("■", "idle", "the rest")})
    caption = f"Shares of the mean latency. The table has their times.{left_out(shown, rows)}"
    wide, narrow = (_draw_bars(rows, bars, pt, "Phases") for pt in (svg.WHOLE_PT, svg.HALF_PT))
    return Chart("Phases", caption, wide, [*bars], narrow)


def _bars(
    rows: Sequence[Row],
    shares_of: Callable[[Shown, Point], Mapping[str, float]],
    keys: Mapping[str, Key],
) -> dict[Key, Floats]:
    """Each part's percentage in each row, unless it is too thin to see in all of them."""
    by_row = [shares_of(row.shown, row.point) for row in rows]
    bars = {key: np.array([each.get(name) or 0.0 for each in by_row]) for name, key in keys.items()}
    return {key: 100 * shares for key, shares in bars.items() if shares.max() >= 0.005}


def _draw_bars(rows: Sequence[Row], bars: Mapping[Key, Floats], width: int, title: str) -> Markup:
    drawing, axes = rows_figure(rows, "% of the time", width)
    lefts = np.zeros(len(rows))
    for key, widths in bars.items():
        axes.barh([row.y for row in rows], widths, 0.78, lefts, color=colour(key.ink))
        ink = colour("text" if key.ink == "idle" else "card")
        for row, left, pct in zip(rows, lefts, widths, strict=True):
            if pct * width >= _LABELLED_PCT * svg.HALF_PT:
                place = (left + pct / 2, row.y, f"{pct:.0f}%")
                axes.text(*place, color=ink, ha="center", va="center_baseline", fontsize=11)
        lefts = lefts + widths
    axes.set_xlim(0, 100)
    axes.set_xticks(range(0, 101, 25))
    return svg.inline(drawing, title)
