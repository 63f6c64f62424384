"""`gpuwatch monitor`'s screen: the page of devices, between two lines."""

from __future__ import annotations

import asyncio
import platform
import time
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from gpuwatch.engine.device_watch import DeviceWatch
from gpuwatch.figures import UNKNOWN, counted
from gpuwatch.records.readings import GpuReading
from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.bars import Part, key_line, top_line
from gpuwatch.render.gauges import in_gib, out_of
from gpuwatch.render.lines import Line
from gpuwatch.ui import garbage
from gpuwatch.ui.device_terms import DEVICE_TERMS
from gpuwatch.ui.devices_tab import DevicesPanel
from gpuwatch.ui.look import ThemedApp
from gpuwatch.ui.panel import SCROLL_KEYS, Lines
from gpuwatch.ui.terms import TermsPanel

_KEYS = (("↑ ↓", "scroll", 1), ("d", "dark or light", 2), ("?", "help", 0), ("q", "quit", 0))
_TERMS = {"Devices": DEVICE_TERMS | {UNKNOWN: "Not known. It never means zero."}}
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
        self._devices, self._terms = DevicesPanel(), TermsPanel(_TERMS)
        self._terms.display = False
        self._parts = (_Totals(), self._devices, self._terms, _Keys())

    def compose(self) -> ComposeResult:
        yield from self._parts

    def on_mount(self) -> None:
        self.run_worker(self._keep_reading())

    def on_ready(self) -> None:
        garbage.spare_what_is_loaded()
        garbage.keep_collecting(self)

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
        place = [(3, platform.node(), "muted"), (6, f"driver {driver}" if driver else "", "muted")]
        figures: list[Part] = []
        if gpus:
            figures.append((0, counted(len(gpus), "GPU"), "accent bold"))
            figures += ((1, text, "text") for text in _sums(gpus))
        return [top_line(place, [*figures, (5, time.strftime("%H:%M:%S"), "muted")], width)]


def _sums(gpus: tuple[GpuReading, ...]) -> list[str]:
    """A sum that lacks a card would pass for the whole, so it is left out."""

    def total(reading: str) -> float | None:
        values = [getattr(gpu, reading) for gpu in gpus]
        return None if None in values else float(sum(values))

    memory = out_of(in_gib(total("mem_mib")), in_gib(total("mem_total_mib")), "GiB", 1)
    return [text for text in (memory, out_of(total("power_w"), None, "W")) if text != UNKNOWN]


class _Keys(Lines):
    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        return [key_line(_KEYS, width)]
