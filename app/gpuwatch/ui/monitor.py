"""`gpuwatch monitor`'s screen: the page of devices, between two lines."""

from __future__ import annotations

import asyncio
import gc
import platform
import time
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from gpuwatch.engine.device_watch import DeviceWatch
from gpuwatch.figures import UNKNOWN, counted
from gpuwatch.records.readings import GpuReading
from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.gauges import in_gib, out_of
from gpuwatch.render.lines import Line, Span, clean, join, pad, width_of, wrap
from gpuwatch.ui.device_terms import DEVICE_TERMS
from gpuwatch.ui.devices_tab import DevicesPanel
from gpuwatch.ui.look import ThemedApp
from gpuwatch.ui.panel import SCROLL_KEYS, Contents, Lines, ScrollingPanel

_KEYS = {"↑ ↓": "scroll", "d": "dark or light", "?": "help", "q": "quit"}
_TERMS = DEVICE_TERMS | {UNKNOWN: "Not known. It never means zero."}
_TERM_WIDTH = 14
_LOOK_UP_S = 0.1


class Monitor(ThemedApp[None]):
    CSS = "Screen { overflow: hidden; } _Totals, _Keys { height: 1; } Panel { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,ctrl+c", "quit", priority=True),
        Binding("d", "toggle_theme"),
        Binding("question_mark", "explain"),
        Binding("escape", "explain(False)"),
        *(Binding(each.key, each.action, priority=True) for each in SCROLL_KEYS),
    ]

    def __init__(self, watch: DeviceWatch, *, ascii_only: bool = False) -> None:
        super().__init__(ascii_only=ascii_only)
        self._watch = watch
        self._devices, self._terms = DevicesPanel(), _TermsPanel()
        self._terms.display = False
        self._parts = (_Totals(), self._devices, self._terms, _Keys())

    def compose(self) -> ComposeResult:
        yield from self._parts

    def on_mount(self) -> None:
        self.run_worker(self._keep_reading())

    def on_unmount(self) -> None:
        gc.freeze()  # collecting all that was imported would be most of the time that `q` takes

    async def _keep_reading(self) -> None:
        due = 0.0
        while not self._watch.stopped.is_set():
            if (now := time.monotonic()) >= due:
                due = now + 1 if now > due + 1 else due + 1
                snapshot = self._watch.read()
                for part in self._parts:
                    part.show(snapshot)
            await asyncio.sleep(min(_LOOK_UP_S, due - now))
        self.exit()

    def action_explain(self, wanted: bool = True) -> None:
        self._terms.display = wanted and not self._terms.display
        self._devices.display = not self._terms.display

    def action_scroll_panel(self, rows: int, pages: int) -> None:
        (self._terms if self._terms.display else self._devices).scroll_by(rows, pages)


class _Totals(Lines):
    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        gpus, driver = snapshot.gpus.gpus, snapshot.gpus.driver
        figures: list[Line] = [(Span(time.strftime("%H:%M:%S"), "muted"), Span(" "))]
        if gpus:
            figures[:0] = [(Span(text),) for text in _sums(gpus)]
            figures.insert(0, (Span(counted(len(gpus), "GPU"), "accent bold"),))
        right = (Span(" "), *join(Span("   "), figures))
        place = " · ".join(filter(None, [platform.node(), driver and f"driver {driver}"]))
        left = (Span(" gpuwatch  ", "accent bold"), Span(clean(place), "muted"))
        return [(*pad(left, max(0, width - width_of(right))), *right)]


def _sums(gpus: tuple[GpuReading, ...]) -> list[str]:
    """A sum that lacks a card would pass for the whole, so it is left out."""

    def total(reading: str) -> float | None:
        values = [getattr(gpu, reading) for gpu in gpus]
        return None if None in values else float(sum(values))

    memory = out_of(in_gib(total("mem_mib")), in_gib(total("mem_total_mib")), "GiB", 1)
    return [text for text in (memory, out_of(total("power_w"), None, "W")) if text != UNKNOWN]


class _Keys(Lines):
    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        keys = (
            (Span(key, "accent bold"), Span(f" {word}", "muted")) for key, word in _KEYS.items()
        )
        return [(Span(" "), *join(Span("  "), keys))]


class _TermsPanel(ScrollingPanel):
    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        rows: list[Line] = []
        for term, meaning in _TERMS.items():
            for at, row in enumerate(wrap((Span(meaning),), width - _TERM_WIDTH)):
                rows.append((*pad((Span("" if at else term, "accent"),), _TERM_WIDTH), *row))
        shown, footer = self.visible_part(rows, height)
        return Contents("Help", shown, (Span("esc closes", "muted"),), footer)
