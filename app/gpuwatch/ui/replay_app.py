"""A replay's wiring: the live panels, with keys that move through time."""

from __future__ import annotations

from typing import ClassVar

from textual.binding import Binding, BindingType

from gpuwatch.records.snapshot import Snapshot
from gpuwatch.replay import Replay
from gpuwatch.ui.commands import COMMANDS, COUNT_KEYS
from gpuwatch.ui.frame import Frame
from gpuwatch.ui.help import REPLAY_KEYS, HelpScreen
from gpuwatch.ui.replay_bars import ReplayAnswerBar, ReplayKeyBar, ReplayTopBar, TimeBar
from gpuwatch.ui.screen import MainScreen

_ACTIONS = {
    **dict.fromkeys([*COUNT_KEYS, *COMMANDS, "w", "o", "t", "l"], "needs_engine"),
    "space": "toggle_pause",
    "left": "seek_by(-10)",
    "right": "seek_by(10)",
    "shift+left": "seek_by(-60)",
    "shift+right": "seek_by(60)",
    "comma": "seek_by(-1)",
    "full_stop": "seek_by(1)",
    "home": "seek_by(-1e12)",
    "end": "seek_by(1e12)",
    "p": "seek_change(-1)",
    "n": "seek_change(1)",
    "less_than_sign": "change_speed(-1)",
    "greater_than_sign": "change_speed(1)",
}


class ReplayScreen(MainScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, f"app.{action}", priority=True) for key, action in _ACTIONS.items()
    ]


class ReplayDashboard(Frame):
    CSS_PATH = "app.tcss"

    def __init__(self, replay: Replay, *, ascii_only: bool = False) -> None:
        super().__init__(replay, ascii_only=ascii_only)
        self._replay = replay
        self._problem_shown: str | None = None
        points = sum(len(series.points) for series in replay.overview.result.series)
        self._main = ReplayScreen(
            *(bar(replay) for bar in (ReplayTopBar, ReplayAnswerBar, TimeBar, ReplayKeyBar)),
            first_tab="Scaling" if points > 1 and not replay.playhead.growing else "Live",
        )

    def get_default_screen(self) -> MainScreen:
        return self._main

    def show(self, snapshot: Snapshot) -> None:
        self._main.show(snapshot, bars_first=True)
        if (problem := self._replay.problem) and problem != self._problem_shown:
            self.toast([problem], "warning")
        self._problem_shown = problem

    def action_toggle_pause(self) -> None:
        self._replay.toggle_pause()

    def action_seek_by(self, seconds: float) -> None:
        self._replay.seek_by(seconds)

    def action_seek_change(self, direction: int) -> None:
        self._replay.seek_change(direction)

    def action_change_speed(self, steps: int) -> None:
        self._replay.change_speed(steps)

    def action_needs_engine(self) -> None:
        self.clear_notifications()
        self.toast(["This is a replay, so no workers are running.", "Press ? for its keys."])

    def action_help(self) -> None:
        self.push_screen(HelpScreen(self._replay.snapshot(), REPLAY_KEYS))
