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
from gpuwatch.ui.bars import TABS, TabBar
from gpuwatch.ui.commands import COMMANDS
from gpuwatch.ui.device import DevicePanel
from gpuwatch.ui.devices_tab import DevicesPanel
from gpuwatch.ui.layers_tab import LayersPanel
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
    "t": "app.trace",
    "l": "app.profile_layers",
    "e": "app.export",
    "c": "app.copy_table",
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

    def __init__(self, top_bar: Lines, *bottom_bars: Lines, first_tab: str = "Live") -> None:
        super().__init__()
        self._tab_bar = TabBar()
        self._tab_bar.active = TABS.index(first_tab)
        self._bars = [top_bar, self._tab_bar, *bottom_bars]
        self._workers_row = Horizontal(id="workers-row")
        self._points = PointsPanel()
        self._snapshot: Snapshot | None = None
        self._panels: list[list[Panel]] = []  # by tab
        self._panels_due = asyncio.Event()

    def compose(self) -> ComposeResult:
        yield from self._bars[:2]
        with self._new_tab("Live"):
            with Horizontal(classes="plots"):
                yield PlotPanel(plots.throughput)
                with Vertical(classes="aside"):
                    yield PlotPanel(plots.latency_over_time)
                    yield PlotPanel(plots.load_over_time)
            with self._workers_row:
                yield WorkersPanel()
                yield DevicePanel(classes="aside")
        with self._new_tab("Scaling"):
            with Horizontal(classes="plots major"):
                yield PlotPanel(partial(plots.throughput, with_fits=True))
                yield PlotPanel(plots.latency_by_workers)
            with Horizontal(classes="plots minor"):
                yield PlotPanel(plots.efficiency)
                yield PlotPanel(plots.load_by_workers)
                yield PlotPanel(plots.memory_by_workers)
            yield self._points
        with self._new_tab("Devices"):
            yield DevicesPanel()
        with self._new_tab("Layers"):
            yield LayersPanel()
        with self._new_tab("Log"):
            yield LogPanel()
        yield from self._bars[2:]

    def _new_tab(self, name: str) -> Vertical:
        shown = name == TABS[self._tab_bar.active]
        return Vertical(id=name.lower(), classes="tab" if shown else "tab hidden")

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
            (self._workers_row, len(snapshot.workers), 8, room // 3),
            (self._points, points, 4, room // 4),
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
