"""Plays a session file through a board, on a thread of its own, so that no seek holds a key up."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from gpuwatch.engine.board import LOG_LINES, Board
from gpuwatch.errors import UsageError
from gpuwatch.records.events import Asked, Event
from gpuwatch.records.snapshot import Snapshot
from gpuwatch.store.dashboard_export import export_csvs
from gpuwatch.store.database import Database
from gpuwatch.store.listing import is_being_written
from gpuwatch.store.overview import Overview, overview_of
from gpuwatch.store.seeking import WINDOW_SECONDS, leading_to
from gpuwatch.store.timeline import Place, Timeline

SPEEDS = (0.5, 1, 2, 4, 8, 16, 32, 64)
_TICK_S = 0.25
_JUST_AFTER_S = 1.5  # so that going back while it plays does not find the same change again
NOTHING_ASKED = Asked(elapsed_s=0.0, series=0, workload="", mode="", workers=0, paused=False)


class Player:
    """Gives the snapshot of any moment: by playing on if it is near, or else from a new board."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._board = Board(NOTHING_ASKED)
        self._place: Place | None = None
        self._ended = timeline.ended

    def snapshot_at(self, time_s: float) -> Snapshot:
        timeline, last = self._timeline, self._place
        place, self._place = timeline.place_at(time_s), None
        ahead = last and all(now >= before for now, before in zip(place, last, strict=True))
        near = last and place.seconds - last.seconds <= WINDOW_SECONDS
        if last and ahead and near and self._ended == timeline.ended:
            self._feed(timeline.between(last, place))
        else:
            self._board = Board(timeline.asked[0][1] if timeline.asked else NOTHING_ASKED)
            self._feed(leading_to(timeline, place, LOG_LINES))
        self._place, self._ended = place, timeline.ended
        lines, problems = timeline.log_totals[place.events]
        snapshot = self._board.snapshot()
        return replace(snapshot, log_total=lines, problems_total=problems, replayed=True)

    def _feed(self, events: Iterable[Event]) -> None:
        for event in events:
            with self._timeline.database.reading():
                self._board.take(event)


@dataclass(frozen=True, kw_only=True)
class Playhead:
    time_s: float
    end_s: float
    playing: bool
    speed: float = 1
    ended: bool = False
    growing: bool = False  # the session is still being written
    changes_s: tuple[float, ...] = ()  # of count or series

    @property
    def at_end(self) -> bool:
        return self.time_s >= self.end_s


class Replay:
    """Opens at the end, where the answer is. It plays from construction until `close`."""

    def __init__(self, database: Database) -> None:
        self.exports: list[Path] = []
        self.on_change: Callable[[], None] = lambda: None  # called on any thread
        self.stopped = threading.Event()
        self.overview: Overview = overview_of(database)
        self._database = database
        self._timeline = Timeline(database)
        self._player = Player(self._timeline)
        self._failure: str | None = None
        self._lock = threading.RLock()
        self._moved = threading.Event()
        self._moved_at = time.monotonic()
        self.playhead = Playhead(time_s=0, end_s=0, playing=False)
        self._take_in_growth()
        self.playhead = replace(self.playhead, playing=self.playhead.growing)
        self._snapshot = self._player.snapshot_at(self.playhead.time_s)
        self._thread = threading.Thread(target=self._run, name="replay", daemon=True)
        self._thread.start()

    @property
    def stopping(self) -> bool:
        return self.stopped.is_set()

    @property
    def damaged(self) -> bool:
        return self._database.damage is not None

    @property
    def problem(self) -> str | None:
        damage = self._database.damage
        return self._failure or (damage and f"{damage} What could be read is shown.")

    def snapshot(self) -> Snapshot:
        return self._snapshot

    def toggle_pause(self) -> None:
        with self._lock:
            head = self.playhead
            again = head.at_end and not head.playing and not head.growing
            self._move(0.0 if again else head.time_s, playing=not head.playing)

    def seek(self, time_s: float) -> None:
        with self._lock:
            head = self.playhead
            self._move(time_s, playing=head.playing or (head.growing and time_s >= head.end_s))

    def seek_by(self, seconds: float) -> None:
        with self._lock:
            self.seek(self.playhead.time_s + seconds)

    def seek_change(self, direction: int) -> None:
        with self._lock:
            head = self.playhead
            before_s = head.time_s - _JUST_AFTER_S * head.speed * head.playing
            earlier = max((each for each in head.changes_s if each < before_s), default=0.0)
            later = min((each for each in head.changes_s if each > head.time_s), default=head.end_s)
            self.seek(later if direction > 0 else earlier)

    def change_speed(self, steps: int) -> None:
        with self._lock:
            at = min(max(SPEEDS.index(self.playhead.speed) + steps, 0), len(SPEEDS) - 1)
            self.playhead = replace(self.playhead, speed=SPEEDS[at])
        self.on_change()

    def export(self) -> tuple[Path, Path]:
        """All of the session, wherever the replay is."""
        with Database(self._database.path, salvage=True) as database:
            series = overview_of(database).result.series
        paths = export_csvs(self._database.path, series, Path.cwd())
        self.exports += paths
        return paths

    def stop(self) -> None:
        self.stopped.set()
        self._moved.set()
        self.on_change()

    def close(self) -> None:
        self.stop()
        self._thread.join()

    def _move(self, time_s: float, *, playing: bool) -> None:
        head = self.playhead
        playing &= head.growing or time_s < head.end_s
        self.playhead = replace(head, time_s=min(max(time_s, 0.0), head.end_s), playing=playing)
        self._moved_at = time.monotonic()
        self._moved.set()
        self.on_change()

    def _run(self) -> None:
        shown = (self.playhead, self.problem)
        while not self.stopping:
            self._moved.wait(_TICK_S)
            self._moved.clear()
            try:
                self._tick()
                head = self.playhead
                if head != shown[0] or self._failure:
                    self._snapshot = self._player.snapshot_at(head.time_s)
                self._failure = None
            except UsageError as error:
                head, self._failure = self.playhead, str(error)
            if shown != (shown := (head, self.problem)):
                self.on_change()

    def _tick(self) -> None:
        if not self._timeline.ended:
            self._timeline.refresh()
            self._take_in_growth()
        with self._lock:
            head, now = self.playhead, time.monotonic()
            if head.playing:
                time_s = min(head.time_s + head.speed * (now - self._moved_at), head.end_s)
                playing = head.growing or time_s < head.end_s
                self.playhead, self._moved_at = replace(head, time_s=time_s, playing=playing), now

    def _take_in_growth(self) -> None:
        timeline = self._timeline
        growing = not timeline.ended and is_being_written(self._database.path)
        changes_s = tuple(
            time_s
            for (_, before), (time_s, asked) in pairwise(timeline.asked)
            if (asked.series, asked.workers) != (before.series, before.workers)
        )
        with self._lock:
            head = self.playhead
            follows = head.at_end and (head.playing or not head.growing)
            self.playhead = replace(
                head,
                time_s=timeline.end_s if follows else head.time_s,
                end_s=timeline.end_s,
                playing=head.playing or (follows and growing),
                ended=timeline.ended,
                growing=growing,
                changes_s=changes_s,
            )
