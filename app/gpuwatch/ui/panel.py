"""The bases of all that the dashboard draws. Each is redrawn only when its lines would differ."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby, zip_longest
from operator import attrgetter

from rich.segment import Segment
from textual import events
from textual.binding import Binding
from textual.filter import ANSIToTruecolor
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.boxes import FRAME_COLUMNS, FRAME_ROWS, box
from gpuwatch.render.lines import Line, Span, pad, width_of, wrap
from gpuwatch.render.palette import Palette
from gpuwatch.ui.look import palette_for

_TO_THE_END = 1_000_000
SCROLL_KEYS = [
    Binding(key, f"scroll_panel({rows}, {pages})")
    for key, rows, pages in (
        ("up", -1, 0), ("down", 1, 0), ("pageup", 0, -1), ("pagedown", 0, 1),
        ("home", -_TO_THE_END, 0), ("end", _TO_THE_END, 0),
    )
]  # fmt: skip


class Lines(Widget):
    """Shows the lines that `draw` makes of a snapshot."""

    ALLOW_SELECT = False

    def __init__(self, *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._snapshot: Snapshot | None = None
        self._lines: list[Line] = []
        self._strips: dict[int, Strip] = {}  # by row
        self._strips_for: tuple[Palette, int] | None = None
        self._changed_rows: set[int] = set()

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        return []

    def show(self, snapshot: Snapshot) -> None:
        self.prepare(snapshot)
        self.paint()

    def redraw(self) -> None:
        if self._snapshot:
            self.show(self._snapshot)

    def prepare(self, snapshot: Snapshot) -> None:
        """The slow half of `show`, so that several panels can share a frame."""
        self._snapshot = snapshot
        width, height = self.size
        if width:
            before, self._lines = self._lines, self.draw(snapshot, width, height)
            for row, (old, new) in enumerate(zip_longest(before, self._lines)):
                if old != new:
                    self._changed_rows.add(row)
                    self._strips.pop(row, None)

    def paint(self) -> None:
        if rows := self._changed_rows:
            self._changed_rows, width = set(), self.size.width
            self.refresh(*(Region(0, row, width, 1) for row in rows))

    def on_resize(self) -> None:
        self.redraw()

    def render_lines(self, crop: Region) -> list[Strip]:
        """In place of Textual's own, whose borders, padding and tints would double the cost."""
        palette, width = palette_for(self.app.theme), self.size.width
        if self._strips_for != (palette, width):
            self._strips_for, self._strips = (palette, width), {}
        for row in crop.line_range:
            if row not in self._strips:
                self._strips[row] = self._strip(row, palette, width)
        return [self._strips[row].crop(crop.x, crop.right) for row in crop.line_range]

    def _strip(self, row: int, palette: Palette, width: int) -> Strip:
        line = pad(self._lines[row] if row < len(self._lines) else (), width)
        runs = groupby((span for span in line if span.text), attrgetter("ink"))
        segments = [
            Segment("".join([s.text for s in run]), palette.style(ink)) for ink, run in runs
        ]
        for each in self.app.get_line_filters():
            if not isinstance(each, ANSIToTruecolor):  # the palette has no ANSI colour
                segments = each.apply(segments, self.background_colors[1])
        return Strip(segments, width)


@dataclass(frozen=True)
class Contents:
    title: str
    body: list[Line]
    headline: Line = ()
    footer: Line = ()


class Panel(Lines):
    """A thin frame that carries a title, a headline figure and a footer."""

    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        return Contents("", [])

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        if width < 8 or height < 2:
            return []
        inner_width, inner_height = width - FRAME_COLUMNS, height - FRAME_ROWS
        contents = self.contents(snapshot, inner_width, inner_height)
        body = [*contents.body, *[()] * inner_height][:inner_height]
        title, headline, footer = (
            Span(contents.title, "text bold"),
            contents.headline,
            contents.footer,
        )
        return box((title,), body, width, headline=headline, footer=footer, whole_title=True)


class ScrollingPanel(Panel):
    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.first_row = 0

    def scroll_rows(self, rows: int) -> None:
        self.first_row = max(0, self.first_row + rows)
        self.redraw()

    def scroll_by(self, rows: int, pages: int) -> None:
        self.scroll_rows(rows + pages * max(1, self.size.height - 3))

    def on_mouse_scroll_down(self, _: events.MouseScrollDown) -> None:
        self.scroll_rows(2)

    def on_mouse_scroll_up(self, _: events.MouseScrollUp) -> None:
        self.scroll_rows(-2)

    def visible_part(self, rows: list[Line], height: int) -> tuple[list[Line], Line]:
        """The rows that show, and a footer that tells of the others."""
        self.first_row = min(self.first_row, max(0, len(rows) - height))
        above, below = self.first_row, max(0, len(rows) - self.first_row - height)
        return rows[above : above + height], more_note(above, below)


def more_note(above: int, below: int) -> Line:
    more = [f"↑ {above} more"] * (above > 0) + [f"↓ {below} more"] * (below > 0)
    return (Span("  ".join(more), "muted"),) if more else ()


def centred(text: str, width: int, height: int) -> list[Line]:
    """What an empty panel says."""
    rows = wrap((Span(text, "muted"),), width)
    indented = [(Span(" " * ((width - width_of(row)) // 2)), *row) for row in rows]
    return [*[()] * max(0, (height - len(rows)) // 2), *indented]
