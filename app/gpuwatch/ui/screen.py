"""Arranges the panels, and hands each visible one the newest snapshot."""

from __future__ import annotations

import asyncio
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.bars import TABS
from gpuwatch.ui.bars import TabBar
from gpuwatch.ui.commands import COMMANDS, COUNT_KEYS
from gpuwatch.ui.panel import SCROLL_KEYS, Lines, Panel, ScrollingPanel
from gpuwatch.ui.tabs import TAB_CONTENTS, Stack

_FRAME_AND_HEADER = 3
_ROWS_IN_STEPS_OF = 4  # so that the plots are not resized for every worker
_AFTER_THE_BARS_S = 0.025
_FOR_A_KEY_S = 0.001

# They have priority, so that each acts before the next key is routed: "w3" typed at once reaches
# the dialog that "w" opens.
_ACTIONS = {
    **{key: f"app.command('{key}')" for key in (*COUNT_KEYS, *COMMANDS)},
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
        self._tabs: dict[int, Stack] = {}  # those that have been looked at
        self._snapshot: Snapshot | None = None
        self._panels_due = asyncio.Event()
        self._key_answered = False

    def compose(self) -> ComposeResult:
        yield from self._bars[:2]
        yield self._new_tab()
        yield from self._bars[2:]

    def _new_tab(self) -> Stack:
        at = self._tab_bar.active
        self._tabs[at] = Stack(*TAB_CONTENTS[TABS[at]](), id=TABS[at].lower(), classes="tab")
        return self._tabs[at]

    @property
    def _tab(self) -> Stack:
        return self._tabs[self._tab_bar.active]

    def on_mount(self) -> None:
        self._fill_tab()
        self.run_worker(self._keep_panels_drawn())

    def _fill_tab(self) -> None:
        """Before its first frame, which would otherwise be blank."""
        if self._snapshot:
            self._size_tables(self._snapshot)
            for panel in self._tab.query(Panel):
                panel.show(self._snapshot)

    def on_resize(self) -> None:
        """A paused replay sends no snapshot that would size the tables anew."""
        if self._snapshot:
            self._size_tables(self._snapshot)

    def on_screen_resume(self) -> None:
        if self._snapshot:
            self.show(self._snapshot)

    def show(self, snapshot: Snapshot, *, bars_first: bool = False) -> None:
        before, self._snapshot = self._snapshot, snapshot
        # Under a dialog, any change would redraw the whole screen, and take a core to do it.
        if self.is_mounted and not self.is_active:
            return
        for bar in self._bars:
            bar.prepare(snapshot)
        self._panels_due.set()
        if bars_first or before is None or before.asked != snapshot.asked:
            self._key_answered = True
            for bar in self._bars:
                bar.paint()

    async def _keep_panels_drawn(self) -> None:
        """One by one, so that a key never waits for all of them, and then in one frame.

        Not with Textual's timers, which skip their call when the loop is late.
        """
        while await self._panels_due.wait():
            await self._make_way_for_keys()
            self._panels_due.clear()
            snapshot = self._snapshot
            assert snapshot
            self._size_tables(snapshot)
            panels = list(self._tab.query(Panel))
            for panel in panels:
                panel.prepare(snapshot)
                await self._make_way_for_keys()
            for part in (*self._bars, *panels):
                part.paint()

    async def _make_way_for_keys(self) -> None:
        await asyncio.sleep(_FOR_A_KEY_S)
        if self._key_answered:
            self._key_answered = False
            await asyncio.sleep(_AFTER_THE_BARS_S)

    def _size_tables(self, snapshot: Snapshot) -> None:
        room = self.app.size.height
        points = sum(len(series.points) for series in snapshot.series)
        sizes = {
            "workers-row": (len(snapshot.workers), 8, room // 3),
            "points": (points, 4, room // 4),
        }
        for table in self._tab.children:
            if table.id in sizes:
                rows, least, most = sizes[table.id]
                wanted = max(least, -(-rows // _ROWS_IN_STEPS_OF) * _ROWS_IN_STEPS_OF)
                height = min(wanted, max(3, most - _FRAME_AND_HEADER)) + _FRAME_AND_HEADER
                if table.styles.height is None or table.styles.height.value != height:
                    table.styles.height = height

    async def action_show_tab(self, at: int) -> None:
        with self.app.batch_update():
            left, self._tab_bar.active = self._tab, at
            left.display = False
            if at not in self._tabs:
                await self.mount(self._new_tab(), after=left)
            self._tab.display = True
            self._fill_tab()
            self._tab_bar.redraw()

    async def action_next_tab(self, change: int) -> None:
        await self.action_show_tab((self._tab_bar.active + change) % len(TABS))

    def action_scroll_panel(self, rows: int, pages: int) -> None:
        self._tab.query_one(ScrollingPanel).scroll_by(rows, pages)
