"""The list of past sessions, and the line that introduces one."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence
from datetime import datetime

from gpuwatch.analysis.answer import has_fixed_rate, rank_series, throughput
from gpuwatch.analysis.nouns import workers_of
from gpuwatch.figures import UNKNOWN, clock, figure
from gpuwatch.records.results import Series
from gpuwatch.render.columns import Column, lay_out
from gpuwatch.render.lines import Line, Span, clean
from gpuwatch.render.names import short_workload
from gpuwatch.render.sentences import LIMIT_WORDS
from gpuwatch.store.listing import Listed, State
from gpuwatch.store.overview import Overview

_STATE_INKS = {"recording": "good", "cut short": "warn", "damaged": "bad"}
_STATE_REMARKS = {
    "recording": " It is still being recorded.",
    "cut short": " It was cut short: its run was killed, or could not go on recording.",
    "damaged": " The file is damaged, so this may not be its last answer.",
}
_LIMITS = {
    kind: words[0].lower() + words[1:] for kind, words in LIMIT_WORDS.items() if kind != "unknown"
}
_ROOM_FOR_NAMES = 140


def session_table(sessions: Sequence[Listed], width: int) -> tuple[Line, list[Line]]:
    def texts(text: Callable[[Listed], str], ink: str = "text") -> list[Line]:
        return [(Span(clean(text(each)), ink),) for each in sessions]

    lengths = texts(lambda each: clock(each.overview.seconds) if each.overview else UNKNOWN)
    names = Column("name", texts(lambda each: each.path.stem, "muted"), right_aligned=False)
    columns = [
        Column("date", texts(lambda each: _date(each.time)), right_aligned=False),
        Column("length", lengths),
        Column("size", texts(lambda each: _size(each.size_bytes))),
        Column(
            "workload", texts(_workloads, "text bold"), 0, False, shrinks_to=max(12, width // 6)
        ),
        Column("answer", [*map(_outcome, sessions)], 0, False, shrinks_to=10),
    ]
    return lay_out([names] * (width >= _ROOM_FOR_NAMES) + columns, width)


def introduction(overview: Overview, state: State) -> list[Line]:
    when = f"Recorded on {_date(overview.time)}, for {clock(overview.seconds)}."
    remark = Span(_STATE_REMARKS.get(state, ""), _STATE_INKS.get(state, "text"))
    command = (Span(clean(shlex.join(overview.command)), "text bold"),)
    return [*[command] * bool(overview.command), (Span(when, "muted"), remark), ()]


def _date(time: datetime | None) -> str:
    return time.astimezone().strftime("%Y-%m-%d %H:%M") if time else UNKNOWN


def _size(size_bytes: int | None) -> str:
    if size_bytes is None:
        return UNKNOWN
    for unit, each in (("GB", 1e9), ("MB", 1e6)):
        if size_bytes >= 0.9995 * each:
            return f"{figure(size_bytes / each)} {unit}"
    return f"{size_bytes / 1e3:.0f} kB"


def _workloads(listed: Listed) -> str:
    if not (found := listed.overview):
        return UNKNOWN
    names = dict.fromkeys([found.workload, *(series.workload for series in found.result.series)])
    return ", ".join(short_workload(name) for name in names if name) or UNKNOWN


def _outcome(listed: Listed) -> Line:
    if not listed.overview:
        cause = clean(listed.problem or "").partition(". ")[0]
        return (Span(cause, "bad"),)
    ink = _STATE_INKS.get(listed.state)
    state = (Span(f"[{listed.state}] ", ink),) if ink else ()
    return (*state, *_answer(listed.overview.result.series))


def _answer(all_series: Sequence[Series]) -> Line:
    measured = [series for series in all_series if any(map(throughput, series.points))]
    if not measured:
        return (Span("nothing measured", "muted"),)
    if len(measured) == 1:
        return _best(measured[0])
    ranking = rank_series(measured, fixed_rate=all(map(has_fixed_rate, measured)))
    among = f"{len(measured)} series"
    if ranking.winner is None:
        return (Span(f"{among}, with no winner", "muted"),)
    return (*_best(ranking.winner), Span(f" ({'a tie' if ranking.tie else 'best'} of {among})"))


def _best(series: Series) -> Line:
    point = next((each for each in series.points if each.workers == series.best_workers), None)
    if point is None:
        return (Span("no count meets the rate or --max-p99", "warn"),)
    limit = _LIMITS.get(series.limit.kind) if series.limit else None
    remark = "the only count tried" if len(series.points) == 1 else limit
    return (
        Span(workers_of(series, point.workers), "good"),
        Span(clean(f", {figure(point.items_per_s)} {series.unit or 'items'}/s")),
        Span(f", {remark}" if remark else "", "muted"),
    )
