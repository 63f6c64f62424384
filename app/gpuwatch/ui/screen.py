"""Arranges the panels, and hands each visible one the newest snapshot."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import Screen

from gpuwatch.records.snapshot import Snapshot
from gpuwatch.ui import plots
from gpuwatch.ui.bars import TABS, AnswerBar, KeyBar, TabBar, TopBar
from gpuwatch.ui.commands import COMMANDS
from gpuwatch.ui.device import DevicePanel
from gpuwatch.ui.log import LogPanel
from gpuwatch.ui.panel import SCROLL_KEYS, Lines, Panel, ScrollingPanel
from gpuwatch.ui.plots import PlotPanel
from gpuwatch.ui.points import PointsPanel
from gpuwatch.ui.workers import WorkersPanel

_FRAME_AND_HEADER = 3
_ROWS_IN_STEPS_OF = 4  # so that the plots are not resized for every worker
_FRAME_S = 0.025
_BETWEEN_PANELS_S = 0.02

# They have priority, so that each acts before the next key is routed: "w3" typed at once reaches
# the dialog that "w" opens.
_ACTIONS = {
    **{key: f"app.command('{key}')" for key in COMMANDS},
    **{str(at + 1): f"show_tab({at})" for at in range(len(TABS))},
    "tab,right": "next_tab(1)",
    "shift+tab,left": "next_tab(-1)",
    "w": "app.ask_count",
    "o": "app.ask_workload",
    "e": "app.export",
    "d": "app.toggle_theme",
    "question_mark": "app.help",
    "q": "app.quit",
}


class MainScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        *SCROLL_KEYS,
        *(Binding(key, action, priority=True) for key, action in _ACTIONS.items()),
    ]
    HORIZONTAL_BREAKPOINTS = [(0, "-tiny"), (70, "-narrow"), (110, "-wide"), (160, "-vast")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-flat"), (20, "-short"), (30, "-tall")]  # noqa: RUF012

    def __init__(self) -> None:
        super().__init__()
        self.top_bar = TopBar()
        self._tab_bar = TabBar()
        self._bars: list[Lines] = [self.top_bar, self._tab_bar, AnswerBar(), KeyBar()]
        self._snapshot: Snapshot | None = None
        self._panels: list[list[Panel]] = []  # by tab
        self._panels_due = asyncio.Event()

    def compose(self) -> ComposeResult:
        yield from self._bars[:2]
        with Vertical(id="live", classes="tab"):
            with Horizontal(classes="plots"):
                yield PlotPanel(plots.throughput)
                with Vertical(classes="aside"):
                    yield PlotPanel(plots.latency_over_time)
                    yield PlotPanel(plots.load_over_time)
            with Horizontal(id="workers-row"):
                yield WorkersPanel()
                yield DevicePanel(classes="aside")
        with Vertical(id="scaling", classes="tab hidden"):
            with Horizontal(classes="plots major"):
                yield PlotPanel(partial(plots.throughput, with_fits=True))
                yield PlotPanel(plots.latency_by_workers)
            with Horizontal(classes="plots minor"):
                yield PlotPanel(plots.efficiency)
                yield PlotPanel(plots.load_by_workers)
                yield PlotPanel(plots.memory_by_workers)
            yield PointsPanel()
        with Vertical(id="log", classes="tab hidden"):
            yield LogPanel()
        yield from self._bars[2:]

    @property
    def _tab(self) -> Vertical:
        return self.query_one(f"#{TABS[self._tab_bar.active].lower()}", Vertical)

    def on_mount(self) -> None:
        self._panels = [list(tab.query(Panel)) for tab in self.query(".tab")]
        self.run_worker(self._keep_panels_drawn())

    def on_screen_resume(self) -> None:
        if self._snapshot:
            self.show(self._snapshot)

    def show(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        # Under a dialog, any change would redraw the whole screen, and take a core to do it.
        if self.is_mounted and not self.is_active:
            return
        for bar in self._bars:
            bar.show(snapshot)
        if self._panels:
            self._size_tables(snapshot)
        self._panels_due.set()

    async def _keep_panels_drawn(self) -> None:
        """After the bars and one by one, so that a key never waits for all of them.

        Not with Textual's timers, which skip their call when the loop is late.
        """
        while await self._panels_due.wait():
            await asyncio.sleep(_FRAME_S)
            self._panels_due.clear()
            for panel in self._panels[self._tab_bar.active]:
                assert self._snapshot
                panel.show(self._snapshot)
                await asyncio.sleep(_BETWEEN_PANELS_S)

    def _size_tables(self, snapshot: Snapshot) -> None:
        room = self.size.height
        points = sum(len(series.points) for series in snapshot.series)
        for table, rows, least, most in (
            (self.query_one("#workers-row"), len(snapshot.workers), 8, room // 3),
            (self.query_one(PointsPanel), points, 4, room // 4),
        ):
            wanted = max(least, -(-rows // _ROWS_IN_STEPS_OF) * _ROWS_IN_STEPS_OF)
            height = min(wanted, max(3, most - _FRAME_AND_HEADER)) + _FRAME_AND_HEADER
            if table.styles.height is None or table.styles.height.value != height:
                table.styles.height = height

    def action_show_tab(self, at: int) -> None:
        self._tab.add_class("hidden")
        self._tab_bar.active = at
        self._tab.remove_class("hidden")
        if self._snapshot:
            self.show(self._snapshot)

    def action_next_tab(self, change: int) -> None:
        self.action_show_tab((self._tab_bar.active + change) % len(TABS))

    def action_scroll_panel(self, rows: int, pages: int) -> None:
        self._tab.query_one(ScrollingPanel).scroll_by(rows, pages)
