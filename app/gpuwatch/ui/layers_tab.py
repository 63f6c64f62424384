"""The Layers tab."""

from __future__ import annotations

from gpuwatch.records.layers import LayerProfile
from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.layer_table import layer_notes, layer_table, progress_line
from gpuwatch.render.lines import Line, Span, clean, wrap
from gpuwatch.ui.panel import Contents, ScrollingPanel, centred

_EMPTY = (
    "Press l to time the embedding, the blocks and the head of gemma, gpt2, bloom or a causal hf "
    "model. The workers pause meanwhile."
)
_EMPTY_IN_REPLAY = "No layer had been timed at this moment."
_BAR_WIDTH = 12


class LayersPanel(ScrollingPanel):
    _drawn: tuple[LayerProfile, int, Line, list[Line]] | None = None

    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        empty = _EMPTY_IN_REPLAY if snapshot.replayed else _EMPTY
        if (profile := snapshot.layers) is None:
            return Contents("Layers", centred(empty, width, height))
        title = f"Layers of {clean(profile.workload)}, in ms"
        headline: Line = (Span(clean(profile.setting), "muted"),)
        if profile.doing:
            headline = progress_line(profile, _BAR_WIDTH)
        elif profile.done < profile.total and not profile.error:
            headline = (
                Span("stopped early" + ": l starts again" * (not snapshot.replayed), "warn"),
            )
        if not profile.cells:
            text = profile.error or (
                "The first times are on their way." if profile.doing else f"Stopped. {empty}"
            )
            return Contents("Layers", centred(clean(text), width, height), headline)
        header, rows = self._table(profile, width)
        shown, footer = self.visible_part(rows, height - 1)
        return Contents(title, [header, *shown], headline, footer)

    def _table(self, profile: LayerProfile, width: int) -> tuple[Line, list[Line]]:
        """A finished profile is in every later snapshot, and need not be laid out for each."""
        if not self._drawn or self._drawn[:2] != (profile, width):
            header, rows = layer_table(profile, width)
            error = wrap((Span(clean(profile.error), "bad"),), width) if profile.error else []
            self._drawn = (
                profile,
                width,
                header,
                [*error, *rows, (), *layer_notes(profile, width)],
            )
        return self._drawn[2:]
