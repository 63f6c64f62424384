"""The Layers tab."""

from __future__ import annotations

from gpuwatch.records.snapshot import Snapshot
from gpuwatch.ui.panel import Contents, ScrollingPanel, centred


class LayersPanel(ScrollingPanel):
    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        return Contents("Layers", centred("Press l to time each layer.", width, height))
