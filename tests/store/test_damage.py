"""Whatever has happened to a session file, reading it changes nothing."""

import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from gpuwatch.cli.session_table import session_table
from gpuwatch.errors import UsageError
from gpuwatch.records.events import Second
from gpuwatch.render.lines import plain
from gpuwatch.replay import Player
from gpuwatch.store.database import Database
from gpuwatch.store.listing import find_session, list_sessions
from gpuwatch.store.names import sessions_folder
from gpuwatch.store.overview import overview_of, read_overview
from gpuwatch.store.reader import read_events
from gpuwatch.store.timeline import Timeline
from tests.support.events import STARTED, record
from tests.support.replays import ending, eventful

PAGE = 8192


def folder_now():
    return {each: each.read_bytes() for each in Path().iterdir() if each.is_file()}


def salvaged(path, time_s):
    with Database(path, salvage=True) as database:
        database.check()
        overview_of(database)
        return Player(Timeline(database)).snapshot_at(time_s), database.damage


def test_a_file_that_was_cut_off_shows_its_first_part():
    path = record(eventful(300))
    whole, _ = salvaged(path, 30)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    before = folder_now()
    snapshot, damage = salvaged(path, 30)
    assert "is damaged" in damage
    for part in ("series", "workers", "marks", "log"):
        assert getattr(snapshot, part) == getattr(whole, part) != ()
    assert 60 < salvaged(path, 300)[0].elapsed_s < 300
    assert folder_now() == before


def test_damage_in_the_middle_costs_only_what_it_touches():
    path = record(eventful(30))
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "UPDATE step_blocks SET packed = x'00' WHERE second = 25;"
            "UPDATE worker_rows SET pace = 'fast' WHERE second = 26;"
            "UPDATE points SET status = 'oM' WHERE answer = 30;"
            "UPDATE events SET json = '{' WHERE id = 5;"
            "UPDATE seconds SET elapsed_s = 1e300 WHERE id = 9"
        )
    snapshot, damage = salvaged(path, 30)
    assert "is damaged" in damage
    assert [each.elapsed_s for each in snapshot.history] == sorted(set(range(1, 31)) - {9, 26})
    assert {point.status for series in snapshot.series for point in series.points} <= {"ok"}
    assert snapshot.log_total == 30 * 7 + 2 - 1


def test_no_spoilt_page_gives_anything_but_a_snapshot_or_a_message():
    path, chance, outcomes = record(eventful(8) + ending(8)), random.Random(0), set()
    whole = path.read_bytes()
    for start in range(0, len(whole), PAGE):
        spoilt = whole[:start] + chance.randbytes(PAGE) + whole[start + PAGE :]
        path.write_bytes(spoilt)
        try:
            outcomes.add("damaged" if salvaged(path, 8)[1] else "unnoticed")
        except UsageError:
            outcomes.add("refused")
        assert folder_now() == {path: spoilt}
    assert outcomes == {"damaged", "refused"}


def test_a_session_killed_in_a_commit_opens_as_of_the_commit_before():
    with closing(sqlite3.connect(record(eventful(40)))) as database:
        database.executescript("PRAGMA cache_size = 1; BEGIN")  # so that it writes before the end
        for table in ("step_blocks", "worker_rows", "events", "seconds", "points"):
            database.execute(f"DELETE FROM {table} WHERE random() % 2")
        for suffix in ("", "-journal"):
            shutil.copy(f"made.gpuwatch{suffix}", f"killed{suffix}")
    before = folder_now()
    assert before[Path("killed")] != before[Path("made.gpuwatch")]
    assert list(read_events(Path("killed"))) == list(read_events(Path("made.gpuwatch")))
    assert sum(isinstance(each, Second) for each in read_events(Path("killed"))) == 40
    assert folder_now() == before


def test_a_locked_session_is_not_called_damaged():
    with closing(sqlite3.connect(path := record(eventful(1)))) as database:
        database.execute("BEGIN EXCLUSIVE")
        with pytest.raises(UsageError, match="Another program has locked"):
            Database(path, salvage=True, wait_s=0)


def test_bad_files_do_not_spoil_the_list(monkeypatch):
    monkeypatch.setattr("gpuwatch.store.listing.is_being_written", lambda path: "live" in path.name)
    folder = sessions_folder()
    (folder / "folder.gpuwatch").mkdir(parents=True)
    (folder / "link.gpuwatch").symlink_to("nowhere")
    (folder / "text\x1b[2J.gpuwatch").write_text("hello")
    whole = record(eventful(25) + ending(25), folder / "whole.gpuwatch").read_bytes()
    (folder / "cut.gpuwatch").write_bytes(whole[:-PAGE])
    record(eventful(3), folder / "killed.gpuwatch")
    record([STARTED], folder / "live.gpuwatch")
    with closing(sqlite3.connect(record([STARTED], folder / "newer.gpuwatch"))) as database:
        database.execute("PRAGMA user_version = 99")

    _, rows = session_table(list_sessions(), 200)
    by_name = {text.split()[0]: " ".join(text.split()) for text in map(plain, rows)}
    assert by_name["whole"].endswith(
        f"00:25 {len(whole) / 1000:.0f} kB nap 2 threads, 2,020 tokens/s"
    )
    assert by_name["killed"].endswith("[cut short] 1 thread, 1,000 tokens/s, the only count tried")
    assert by_name["live"].endswith("[recording] nothing measured")
    assert "[damaged]" in by_name["cut"]
    assert "from a newer gpuwatch" in by_name["newer"]
    assert "not a gpuwatch session" in by_name["text"]
    assert len(by_name) == 8
    assert not read_overview(folder / "killed.gpuwatch").ended


def test_a_session_is_found_by_path_name_or_unique_start():
    (folder := sessions_folder()).mkdir(parents=True)
    for name in ("0301-nap", "0301-nap-2", "0302-gemma"):
        (folder / f"{name}.gpuwatch").touch()
    Path("0302").mkdir()
    Path("0301-nap-2").touch()
    assert (
        find_session("0301-nap")
        == find_session("0301-nap.gpuwatch")
        == folder / "0301-nap.gpuwatch"
    )
    assert find_session("0302") == folder / "0302-gemma.gpuwatch"
    assert find_session("0301-nap-2") == Path("0301-nap-2")
    for name, message in [
        ("03", "3 sessions start with '03'"),
        ("*", "no session file"),
        ("x" * 5000, "no session file"),
        ("data", "is a folder"),
        ("", "is empty"),
    ]:
        with pytest.raises(UsageError, match=message):
            find_session(name)
