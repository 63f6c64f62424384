"""A replay's own lines: where it is in time, and the keys that move it."""

from __future__ import annotations

import itertools

from textual import events

from gpuwatch.analysis.answer import throughput
from gpuwatch.figures import clock, counted
from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.bars import Part, key_line
from gpuwatch.render.lines import Line, Span, width_of
from gpuwatch.render.names import series_names, tag
from gpuwatch.render.sentences import answer
from gpuwatch.replay import Playhead, Replay
from gpuwatch.ui.bars import AnswerBar, KeyBar, TopBar
from gpuwatch.ui.panel import Lines

_KEYS = (
    ("arrows", "seek", 1), ("< >", "speed", 2), ("p n", "previous, next change", 6),
    ("home end", "jump", 5), ("e", "export", 4), ("c", "copy", 3), ("?", "help", 0),
    ("q", "quit", 0),
)  # fmt: skip
_STATE_WIDTH = len("following")


class _OfReplay(Lines):
    def __init__(self, replay: Replay) -> None:
        super().__init__()
        self._replay = replay


class ReplayTopBar(TopBar, _OfReplay):
    def status(self, snapshot: Snapshot) -> list[Part]:
        started = self._replay.overview.time
        date = started.astimezone().strftime("%Y-%m-%d %H:%M") if started else ""
        damaged = "damaged" if self._replay.damaged else ""
        return [(0, damaged, "bad bold"), (0, "replay", "warn bold"), (6, date, "muted")]


class ReplayAnswerBar(AnswerBar, _OfReplay):
    def what_to_say(self, snapshot: Snapshot) -> Line:
        failed = sum(worker.state == "failed" for worker in snapshot.workers)
        failure = (Span(f"{counted(failed, 'worker')} failed: see the log (5). ", "bad bold"),)
        measured = [each for each in snapshot.series if any(map(throughput, each.points))]
        if not measured:
            nothing = (
                "Nothing was measured." if self._replay.playhead.at_end else "No point so far."
            )
            return failure if failed else (Span(nothing, "muted"),)
        series = snapshot.current if snapshot.current in measured else measured[-1]
        assert series
        name = (*tag(series, series_names(snapshot.series)[series.series]), Span("  "))
        said = answer(series, snapshot.max_p99_ms)
        return (*failure * bool(failed), *name * (len(snapshot.series) > 1), *said)


class ReplayKeyBar(KeyBar, _OfReplay):
    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        head = self._replay.playhead
        again = head.at_end and not head.growing
        word = "pause" if head.playing else "play again" if again else "play"
        return [key_line([("space", word, 0), *_KEYS], width)]


class TimeBar(_OfReplay):
    """A click or a drag on the bar seeks, and a click to its left plays or pauses."""

    _left = _cells = 0

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        head = self._replay.playhead
        end = clock(head.end_s)
        state, ink = _state(head)
        left = (
            Span(f" {state:<{_STATE_WIDTH}}", ink),
            Span(f"{head.speed:>4g}× ", "muted" if head.speed == 1 else "accent bold"),
            Span(f" {clock(head.time_s):>{len(end)}} ", "text bold"),
        )
        cut_short = not (head.ended or head.growing or self._replay.damaged)
        right = (Span(f" {end} ", "muted"), Span("cut short " * cut_short, "warn"))
        self._left, self._cells = width_of(left), max(2, width - width_of((*left, *right)))
        return [(*left, *self._track(head), *right)]

    def _track(self, head: Playhead) -> Line:
        def cell_of(time_s: float) -> int:
            return round((self._cells - 1) * time_s / head.end_s) if head.end_s else 0

        now, changes = cell_of(head.time_s), set(map(cell_of, head.changes_s))
        cells = [
            Span(
                "┊" if at in changes else "━" if at < now else "─",
                "accent" if at < now else "muted",
            )
            for at in range(self._cells)
        ]
        cells[now] = Span("●", "accent bold")
        runs = itertools.groupby(cells, lambda cell: cell.ink)
        return tuple(Span("".join(cell.text for cell in run), ink) for ink, run in runs)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.x <= _STATE_WIDTH:
            self._replay.toggle_pause()
        else:
            self.capture_mouse()
            self._seek_to(event.x)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is self:
            self._seek_to(event.x)

    def on_mouse_up(self) -> None:
        self.release_mouse()

    def _seek_to(self, x: int) -> None:
        self._replay.seek((x - self._left) / (self._cells - 1) * self._replay.playhead.end_s)


def _state(head: Playhead) -> tuple[str, str]:
    if head.playing:
        return ("following" if head.at_end and head.growing else "playing"), "good bold"
    return ("the end", "muted") if head.at_end and not head.growing else ("paused", "warn bold")
