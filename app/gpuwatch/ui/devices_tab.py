"""Every card, its processes and the CPU: the Devices tab, and all of `gpuwatch monitor`."""

from __future__ import annotations

from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.boxes import edge
from gpuwatch.render.devices import devices_page
from gpuwatch.render.lines import Line, Span
from gpuwatch.render.nodes import node_names, nodes_page
from gpuwatch.ui.panel import Contents, ScrollingPanel, centred


class DevicesPanel(ScrollingPanel):
    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._page: list[Line] = []
        self._page_of: object = None

    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        return Contents("Devices", centred("The first readings come in a second.", width, height))

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        """The page has frames of its own, so the panel's is only for the wait before it."""
        if snapshot.machine is None or height < 2:
            return super().draw(snapshot, width, height)
        chosen = None
        if nodes := node_names(snapshot):  # there, scrolling goes by nodes
            chosen = self.first_row = min(self.first_row, len(nodes) - 1)
        # Snapshots come several times a second, and readings once.
        page_of = (snapshot.gpus, snapshot.machine, snapshot.device_history)
        if (page_of, nodes, chosen, width, height) != self._page_of:
            self._page_of = (page_of, nodes, chosen, width, height)
            if chosen is None:
                self._page = devices_page(*page_of, width, height)
            else:
                self._page = nodes_page(snapshot, chosen, width, height)
        if len(self._page) <= height:
            self.first_row = chosen or 0
            return self._page
        if chosen is None:
            shown, note = self.visible_part(self._page, height - 1)
        else:
            shown, note = self._page[: height - 1], (Span("a taller screen shows more", "muted"),)
        return [*shown, edge("──", (), note, width)]
