"""The bases of all that the dashboard draws. Each is redrawn only when its lines would differ."""

from __future__ import annotations

from dataclasses import dataclass

from rich.segment import Segment
from textual import events
from textual.binding import Binding
from textual.strip import Strip
from textual.widget import Widget

from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.lines import Line, Span, crop, pad, width_of, wrap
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

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        return []

    def show(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.redraw()

    def redraw(self) -> None:
        if self._snapshot is None or not self.size.width:
            return
        before, self._lines = self._lines, self.draw(self._snapshot, *self.size)
        rows = range(max(len(before), len(self._lines)))
        changed = [row for row in rows if before[row : row + 1] != self._lines[row : row + 1]]
        if changed:
            self.refresh(*(self.size.with_height(1).region.translate((0, row)) for row in changed))

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        palette = palette_for(self.app.current_theme)
        line = pad(self._lines[y] if y < len(self._lines) else (), self.size.width)
        segments = [Segment(text, palette.style(ink)) for text, ink in line if text]
        return Strip(segments, self.size.width).simplify()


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
        inner_width, inner_height = width - 4, height - 2
        contents = self.contents(snapshot, inner_width, inner_height)
        body = [*contents.body, *[()] * inner_height][:inner_height]
        return [
            _edge("╭╮", (Span(contents.title, "text bold"),), contents.headline, width),
            *((Span("│ ", "frame"), *pad(row, inner_width), Span(" │", "frame")) for row in body),
            _edge("╰╯", (), contents.footer, width),
        ]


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


def _edge(corners: str, left: Line, right: Line, width: int) -> Line:
    room = width - 4
    left = _spaced(crop(left, room - 2))
    room_for_right = room - width_of(left) - 2
    right = _spaced(crop(right, room_for_right)) if room_for_right >= 4 else ()
    rule = Span("─" * (room - width_of(left) - width_of(right)), "frame")
    return (Span(f"{corners[0]}─", "frame"), *left, rule, *right, Span(f"─{corners[1]}", "frame"))


def _spaced(line: Line) -> Line:
    return (Span(" "), *line, Span(" ")) if width_of(line) else ()
