"""Chooses the few events that bring an empty screen to the same state as all before a moment."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from typing import Any

from gpuwatch.analysis.histogram import MIN_STEPS_FOR_P99
from gpuwatch.records.snapshot import HISTORY_S
from gpuwatch.store.timeline import Place, Timeline

WINDOW_SECONDS = HISTORY_S + 2
_KEPT_OF_A_KIND = 100


def leading_to(timeline: Timeline, place: Place, log_lines: int) -> Iterator[Any]:
    shown = min(place.seconds, timeline.seconds_shown)
    first = _window_start(timeline, shown)
    seconds = [*_behind_percentiles(timeline, first), *range(first, shown)] if shown else []
    timeline.reader.series.clear()
    yield from timeline.reader.facts()
    yield from timeline.read(
        _latest_of_each_kind(timeline, place, log_lines), _answers(timeline, place), seconds
    )


def _latest_of_each_kind(timeline: Timeline, place: Place, log_lines: int) -> list[int]:
    # A mark depends on the request before it, and so on back to the first.
    most = {"asked": place.events, "log": log_lines, "problem": log_lines}
    seen: Counter[str] = Counter()
    kept = []
    for at in reversed(range(place.events)):
        kind = timeline.events.labels[at]
        seen[kind] += 1
        if seen[kind] <= most.get(kind, _KEPT_OF_A_KIND):
            kept.append(at)
    return kept[::-1]


def _answers(timeline: Timeline, place: Place) -> list[int]:
    ids = timeline.answers.ids
    holding = set(timeline.reader.answers_that_hold(ids[place.answers - 1] if place.answers else 0))
    return [at for at in range(place.answers) if ids[at] in holding]


def _asked_by(timeline: Timeline, second: int) -> int:
    """How many requests came before this second."""
    return bisect_right(timeline.asked, timeline.seconds.times_s[second], key=lambda each: each[0])


def _window_start(timeline: Timeline, at: int) -> int:
    """The last second of a series that is closing enters no history, so it does not count."""
    wanted = WINDOW_SECONDS
    while at and wanted:
        at -= 1
        requests = _asked_by(timeline, at)
        wanted -= (
            requests > 0 and timeline.asked[requests - 1][1].series == timeline.seconds.labels[at]
        )
    return at


def _behind_percentiles(timeline: Timeline, first: int) -> list[int]:
    """Percentiles are of the last hundred steps, and a slow worker's are older than the window."""
    seconds, series = timeline.seconds, timeline.seconds.labels[first]
    requests = timeline.asked[: _asked_by(timeline, first)]
    others_s = (time_s for time_s, asked in requests if asked.series != series)
    earliest = bisect_left(seconds.times_s, max(others_s, default=0.0))
    needed: set[int] = set()
    with timeline.database.reading():
        span = (seconds.ids[min(earliest, first)], seconds.ids[first])
        workers = timeline.database.query(
            "SELECT worker FROM worker_rows WHERE second = ?", span[1]
        )
        for (worker,) in [(None,), *workers]:  # all together, and then each alone
            needed.update(_with_enough_steps(timeline, worker, *span))
    return [at for at in range(earliest, first) if seconds.ids[at] in needed]


def _with_enough_steps(
    timeline: Timeline, worker: int | None, earliest: int, before: int
) -> Iterator[int]:
    previous = (
        "SELECT second FROM step_blocks WHERE second >= ?1 AND second < ?2 "
        "AND (?3 IS NULL OR worker = ?3) ORDER BY second DESC LIMIT 1"
    )
    wanted = 2 * MIN_STEPS_FOR_P99  # ranks pool only the steps that all of them have
    while wanted > 0 and (found := timeline.database.query(previous, earliest, before, worker)):
        if not found[0][0] < before:
            raise ValueError("its index is out of order")
        before = found[0][0]
        wanted -= sum(
            int(each.warm.sum()) for each in timeline.reader.steps(before, worker).values()
        )
        yield before
