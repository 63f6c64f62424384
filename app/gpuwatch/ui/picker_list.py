"""The picker's first page: each workload with what it tests, and a place to name one's own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.widgets import Input, OptionList

from gpuwatch.engine.describe import Outcome
from gpuwatch.errors import UsageError
from gpuwatch.render.lines import Line, Span, clean, crop, pad, width_of
from gpuwatch.render.workloads import hanging

_OWN = "your own"
_OWN_FORMS = "Type path/file.py:NAME or package.module:NAME."
_WIDEST_NAME = 22
_STYLES = {"text": "", "name": "bold $primary", "muted": "$foreground 60%", "bad": "$error"}


class WorkloadList(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,shift+tab", "move(-1)"),
        Binding("down,tab", "move(1)"),
    ]

    class Picked(Message):
        def __init__(self, workload: str) -> None:
            super().__init__()
            self.workload = workload

    def __init__(
        self, names: Sequence[str], running: str, known: Mapping[str, Outcome], typed: str
    ) -> None:
        super().__init__()
        self._names = list(names)
        self._running_name = running
        self._known = known
        self._last_typed = typed
        self.typed = Input(typed, "a name, or file.py:NAME", compact=True)
        self._options = OptionList(*[""] * (len(names) + 1), compact=True)
        self._options.can_focus = False  # so that typing always goes to the input

    def compose(self) -> ComposeResult:
        yield self._options
        yield self.typed

    def on_mount(self) -> None:
        self._options.highlighted = self._names.index(self._running_name)

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        width = self.size.width - 2  # for the scroll bar
        labels = [(Span(_short(name), "name"),) for name in [*self._names, _OWN]]
        column = max(map(width_of, labels)) + 2
        texts = [*map(self._summary, self._names), Span(_OWN_FORMS, "muted")]
        for at, (label, text) in enumerate(zip(labels, texts, strict=True) if width > 0 else ()):
            running = self._names[at : at + 1] == [self._running_name]
            mark = Span("● " if running else "  ", "name")
            rows = hanging((mark, *pad(label, column)), text, width)
            self._options.replace_option_prompt_at_index(at, _as_content(rows, width))
        self._options.scroll_to_highlight()

    def _summary(self, name: str) -> Span:
        outcome = self._known.get(name)
        if isinstance(outcome, UsageError):
            return Span(clean(str(outcome)), "bad")
        if outcome and outcome.summary:
            return Span(clean(outcome.summary))
        if ":" in name:  # a user's own, which is loaded only when it is opened
            return Span("" if _short(name) == name else clean(name), "muted")
        return Span("" if outcome else "…", "muted")

    def action_move(self, change: int) -> None:
        options = self._options
        options.highlighted = ((options.highlighted or 0) + change) % options.option_count

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        text = event.value.strip()
        if text and event.value != self._last_typed:
            # A file's name must match in full, or net.py:step would run as net.py:step_two.
            begun = [name for name in self._names if ":" not in name and name.startswith(text)]
            match = text if text in self._names else next(iter(begun), None)
            self._options.highlighted = self._names.index(match) if match else len(self._names)
        self._last_typed = event.value

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._pick(self._options.highlighted or 0)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._pick(event.option_index)

    def _pick(self, at: int) -> None:
        self.post_message(self.Picked([*self._names, self.typed.value.strip()][at]))


def _short(name: str) -> str:
    return crop((Span(clean(name.rpartition("/")[2])),), _WIDEST_NAME)[0].text


def _as_content(rows: Sequence[Line], width: int) -> Content:
    return Content("\n").join(
        Content.assemble(*((text, _STYLES[ink]) for text, ink in crop(row, width))) for row in rows
    )
