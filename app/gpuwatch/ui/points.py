"""The table of points."""

from __future__ import annotations

from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.names import tag
from gpuwatch.render.points_table import points_table
from gpuwatch.render.sentences import fitted_curve
from gpuwatch.ui.panel import Contents, ScrollingPanel, centred


class PointsPanel(ScrollingPanel):
    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        if not any(series.points for series in snapshot.series):
            text = "Each count gets a row once it is measured."
            text += "" if snapshot.replayed else " Press + to add one, or s to sweep."
            return Contents("Points", centred(text, width, height))
        header, rows = points_table(snapshot.series, width)
        shown, footer = self.visible_part(rows, height - 1)
        series = snapshot.current
        curve = fitted_curve(series) if series else ()
        if series and curve:
            curve = (*tag(series, ""), *curve)
        return Contents("Points", [header, *shown], curve, footer)
