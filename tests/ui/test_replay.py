"""The replay under Textual's pilot."""

import asyncio
import os
import tempfile
from contextlib import closing
from pathlib import Path

from gpuwatch.replay import Replay
from gpuwatch.store.database import Database
from gpuwatch.ui.replay_app import ReplayDashboard
from gpuwatch.ui.replay_bars import TimeBar
from tests.support.dashboard import read_csv
from tests.support.events import STARTED, record
from tests.support.replays import ending, eventful
from tests.ui.test_dashboard import User


def drive(script, path, size=(120, 40)):
    async def main(replay):
        async with ReplayDashboard(replay).run_test(size=size, notifications=True) as pilot:
            await script(User(pilot), replay)

    os.utime(path, (0, 0))
    with Database(path, salvage=True) as database, closing(Replay(database)) as replay:
        asyncio.run(main(replay))


def test_it_opens_on_the_answer_and_keys_and_clicks_move_it():
    async def script(user, replay):
        await user.see("─ Points ", "Best: 2 threads, 2,100 tokens/s", "the end")
        await user.press("1", "shift+left", "left", "comma")
        await user.see("paused", " 00:29 ", "2,030 tokens/s")
        await user.press("p")
        await user.see(" 00:20 ", "Best: 1 thread")
        await user.pilot.click(TimeBar, (67, 0))
        assert 48 < replay.playhead.time_s < 52
        await user.press("home", *">>>>>>>", "space")
        await user.see("64×", "the end", "2,100 tokens/s")
        await user.press(*"<<<<<<<<", "space")
        await user.see("playing", "0.5×")
        assert replay.playhead.time_s < 90

    drive(script, record(eventful(100) + ending(100)))


def test_it_exports_and_copies_and_says_what_it_cannot_do(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    async def script(user, replay):
        await user.see("cut short")
        await user.press("c")
        await user.see("Not every terminal takes it")
        (saved,) = Path().glob("*.md")
        assert saved.read_text() == user.pilot.app.clipboard
        assert "Best: 2 threads" in saved.read_text()
        await user.press("+")
        await user.see("This is a replay")
        await user.press("home", "e")
        await user.see("Exported to")
        assert [len(read_csv(path)) for path in replay.exports] == [20 + 2 * 5, 2]
        await user.press("?")
        await user.see("Play or pause")
        assert "Add a worker" not in user.text

    drive(script, record(eventful(25)), (80, 24))


def test_a_session_with_nothing_in_it_holds_on_every_tab():
    async def script(user, _):
        for tab, text in (("1", "No worker was running"), ("2", "a row once"), ("4", "No layer")):
            await user.press(tab)
            await user.see(text)
            assert "Press" not in user.text
        await user.press(*"35", "space", "right", "n")
        await user.see("Nothing was measured.", "─ Log ")

    drive(script, record([STARTED]), (80, 24))


def test_the_tables_of_a_replay_that_stands_still_follow_the_screens_size():
    async def script(user, _):
        await user.see("─ Points ", "the end")
        table = user.pilot.app.screen.query_one("#points")
        assert table.styles.height.value == 6
        await user.pilot.resize_terminal(120, 40)
        assert table.styles.height.value == 7

    drive(script, record(eventful(100) + ending(100)), size=(80, 24))
