"""Perfetto drops a span that only partly overlaps another on its track."""

from __future__ import annotations

import bisect
from collections import defaultdict

from gpuwatch.host.tracing_events import Event

_SIDE_TRACK = 1 << 24  # above any thread id


def with_side_tracks(events: list[Event]) -> list[Event]:
    """A marked region opens in one Python call and closes in another, so it gets its own track."""
    calls: defaultdict[object, list[Event]] = defaultdict(list)
    for event in events:
        if event.get("cat") == "python_function":
            calls[event["tid"]].append(event)
    stacks = {tid: _Stack(each) for tid, each in calls.items()}
    placed, titles = [], {}
    for event in events:
        is_span = event.get("cat") in ("cpu_op", "user_annotation")
        if is_span and event["tid"] in stacks and not stacks[event["tid"]].holds(event):
            track = {"pid": event["pid"], "tid": event["tid"] + _SIDE_TRACK}
            title = {"name": "steps and regions"}
            titles[event["tid"]] = {"ph": "M", "name": "thread_name", "args": title} | track
            event = event | track
        placed.append(event)
    return [*placed, *titles.values()]


class _Stack:
    """Which Python call is the innermost, from each moment on."""

    def __init__(self, calls: list[Event]) -> None:
        self._moments: list[float] = []
        self._innermost: list[Event | None] = [None]
        open_calls: list[Event] = []
        for call in [*sorted(calls, key=lambda each: (each["ts"], -each["dur"])), None]:
            while open_calls and (call is None or _end(open_calls[-1]) <= call["ts"]):
                self._moments.append(_end(open_calls.pop()))
                self._innermost.append(open_calls[-1] if open_calls else None)
            if call:
                open_calls.append(call)
                self._moments.append(call["ts"])
                self._innermost.append(call)

    def holds(self, span: Event) -> bool:
        first = bisect.bisect_right(self._moments, span["ts"])
        last = bisect.bisect_left(self._moments, _end(span))
        return self._innermost[first] is self._innermost[max(first, last)]


def _end(span: Event) -> float:
    return float(span["ts"] + span["dur"])
