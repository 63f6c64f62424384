"""The live dashboard's wiring: keys become commands."""

from __future__ import annotations

from contextlib import AbstractContextManager

from gpuwatch.engine.suspension import workers_paused
from gpuwatch.records.events import Traced
from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.bars import TABS
from gpuwatch.session import Session
from gpuwatch.ui.bars import AnswerBar, KeyBar, TopBar
from gpuwatch.ui.commands import COMMANDS, COUNT_KEYS
from gpuwatch.ui.first_frame import FirstFrame
from gpuwatch.ui.frame import Frame
from gpuwatch.ui.screen import MainScreen
from gpuwatch.ui.take_over import taking_over
from gpuwatch.ui.workers import WorkersPanel


class Dashboard(Frame):
    CSS_PATH = "app.tcss"

    def __init__(
        self, session: Session, *, ascii_only: bool = False, first_frame: FirstFrame | None = None
    ) -> None:
        super().__init__(session, ascii_only=ascii_only)
        if first_frame:
            self.driver_class = taking_over(self.driver_class, first_frame)
        self._session = session
        self._top_bar = TopBar()
        self._main = MainScreen(self._top_bar, AnswerBar(), KeyBar())
        self._problems_shown = 0
        self._trace_shown: Traced | None = None

    def while_stopped(self) -> AbstractContextManager[None]:
        return workers_paused(self._session)

    def get_default_screen(self) -> MainScreen:
        return self._main

    def show(self, snapshot: Snapshot) -> None:
        self._top_bar.recording = self._session.recording
        self._main.show(snapshot)
        for problem in snapshot.problems_since(self._problems_shown):
            if problem.level == "warning":
                self.toast([problem.text], "warning")
        self._problems_shown = snapshot.problems_total
        # It waits for any dialog to close, or it would take the keys being typed there.
        if snapshot.trace is not self._trace_shown and self._main.is_active:
            from gpuwatch.ui.trace import TraceScreen

            self._trace_shown = snapshot.trace
            self.push_screen(TraceScreen(snapshot))

    def action_command(self, key: str) -> None:
        if key in COUNT_KEYS:
            self._session.change_count(COUNT_KEYS[key])
            self._show_newest()  # now, since each turn of the loop may have to wait for the GIL
        else:
            self._session.command(COMMANDS[key])

    def action_trace(self) -> None:
        worker = self._main.query_one(WorkersPanel).selected
        self._session.command(lambda controls: controls.trace(worker))

    async def action_profile_layers(self) -> None:
        await self._main.action_show_tab(TABS.index("Layers"))
        self._session.command(lambda controls: controls.profile_layers())

    async def action_ask_count(self) -> None:
        from gpuwatch.ui.count_dialog import CountDialog

        def set_count(count: int | None) -> None:
            if count is not None:
                self._session.change_count(lambda _: count)

        await self.push_screen(CountDialog(), set_count)

    async def action_ask_workload(self) -> None:
        from gpuwatch.ui.picker import WorkloadDialog

        await self.push_screen(WorkloadDialog(self._session))

    def action_help(self) -> None:
        from gpuwatch.ui.help import LIVE_KEYS, HelpScreen

        self.push_screen(HelpScreen(self._session.snapshot(), LIVE_KEYS))
