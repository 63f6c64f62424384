"""A panel of terms, each with its meaning."""

from __future__ import annotations

from collections.abc import Mapping

from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.lines import Line, Span, pad, wrap
from gpuwatch.ui.panel import Contents, ScrollingPanel

_TERM_WIDTH = 14


class TermsPanel(ScrollingPanel):
    def __init__(self, sections: Mapping[str, Mapping[str, str]]) -> None:
        super().__init__()
        self._sections = sections

    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        rows: list[Line] = []
        for heading, terms in self._sections.items():
            rows += [(), (Span(heading, "text bold"),)]
            for term, meaning in terms.items():
                first, *rest = wrap((Span(meaning),), width - _TERM_WIDTH)
                rows.append((*pad((Span(term, "accent"),), _TERM_WIDTH), *first))
                rows += ((Span(" " * _TERM_WIDTH), *row) for row in rest)
        shown, footer = self.visible_part(rows[1:], height)
        return Contents("Help", shown, (Span("esc closes", "muted"),), footer)
