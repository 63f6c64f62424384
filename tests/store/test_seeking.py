import shutil
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import pytest

from gpuwatch.records import events
from gpuwatch.replay import Player, Replay
from gpuwatch.store import schema, writer
from gpuwatch.store.database import Database
from gpuwatch.store.overview import read_overview
from gpuwatch.store.reader import read_events
from gpuwatch.store.restoring import restored
from gpuwatch.store.seeking import leading_to
from gpuwatch.store.timeline import Timeline
from tests.support.events import record
from tests.support.replays import LENGTH_S, ending, eventful, played
from tests.support.sessions import eventually


@pytest.fixture(scope="module")
def long_session(tmp_path_factory):
    return record(eventful() + ending(LENGTH_S), tmp_path_factory.mktemp("replay") / "long")


def test_a_seek_gives_the_same_snapshot_as_playing_from_the_start(long_session):
    # Back, far ahead, and then a little ahead, which plays on from the seek before it.
    times_s = [400, 371.5, 330.2, 310.35, 299, 229, 140, 21, 0.5, 0, 215, 215.6, 260, 312, 335]
    expected = played(list(read_events(long_session)), times_s)
    assert expected[229].workers[1].p99_ms is not None
    assert expected[400].log_total > len(expected[400].log)
    with Database(long_session) as database:
        player = Player(Timeline(database))
        for time_s in times_s:
            assert player.snapshot_at(time_s) == expected[time_s], time_s


def test_a_seek_in_a_real_recording_gives_the_same_snapshot_too():
    path = Path(shutil.copy(Path(__file__).parents[1] / "data" / "format-1.gpuwatch", "."))
    times_s = [each / 2 for each in reversed(range(23))]
    expected = played(list(read_events(path)), times_s)
    with Database(path) as database:
        player = Player(Timeline(database))
        assert {each: player.snapshot_at(each) for each in times_s} == expected


def test_a_seek_reads_a_minute_and_not_the_session(long_session):
    with Database(long_session) as database:
        timeline = Timeline(database)
        kinds = [type(each) for each in leading_to(timeline, timeline.place_at(399), 10)]
    assert 62 <= kinds.count(events.Second) < 100
    assert kinds.count(events.SeriesChanged) <= 5


def test_the_end_shows_the_workers_as_they_last_ran(long_session):
    with Database(long_session) as database, closing(Replay(database)) as replay:
        assert (replay.playhead.time_s, replay.playhead.playing) == (LENGTH_S + 0.4, False)
        (worker,) = replay.snapshot().workers
        assert (worker.state, worker.steps_per_s) == ("running", 20)


def test_the_overview_has_the_last_word_on_every_point(long_session):
    found = read_overview(long_session)
    assert (found.seconds, found.ended, found.workload) == (LENGTH_S + 0.4, True, "nap")
    assert [
        (series.mode, series.best_workers, [point.items_per_s for point in series.points])
        for series in found.result.series
    ] == [("thread", 1, [1399, 2309]), ("process", 3, [3329])]


@dataclass(frozen=True)
class Part:
    name: str
    sizes: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Novel:
    elapsed_s: float
    parts: tuple[Part, ...] = ()
    best: Part | None = None
    by_rank: Mapping[int, Part] | None = None


def test_a_seek_passes_on_kinds_that_it_does_not_know(monkeypatch):
    monkeypatch.setitem(schema.EVENT_KINDS, "novel", Novel)
    monkeypatch.setitem(writer._KIND_NAMES, Novel, "novel")
    novel = Novel(elapsed_s=0.0, parts=(Part("a", (1, 2)),), best=Part("b"), by_rank={1: Part("c")})
    with Database(record([novel, *eventful(70)])) as database:
        timeline = Timeline(database)
        assert novel in leading_to(timeline, timeline.place_at(70), 10)
    with pytest.raises(ValueError, match="wrong type"):
        restored(Novel, asdict(novel) | {"parts": [{"name": 7}]})


def test_a_growing_session_is_followed_until_it_is_paused_and_to_its_end(monkeypatch):
    monkeypatch.setattr("gpuwatch.replay.is_being_written", lambda _: True)
    whole = eventful(30)

    def write(from_s, to_s):
        live.write([e for e in whole if from_s < getattr(e, "elapsed_s", 0) <= to_s])

    with closing(writer.SessionWriter(Path("live"))) as live:
        write(-1, 10)
        with Database(Path("live")) as database, closing(Replay(database)) as replay:
            write(10, 25)
            eventually(lambda: replay.snapshot().elapsed_s == 25)
            assert replay.snapshot() == played(list(read_events(Path("live"))), [25])[25]
            replay.toggle_pause()
            write(25, 30)
            eventually(lambda: replay.playhead.end_s == 30)
            assert replay.playhead.time_s == 25
            replay.seek(99)
            live.write(ending(30))
            eventually(lambda: replay.playhead.ended and not replay.playhead.playing)
            assert replay.playhead.time_s == 30.4
