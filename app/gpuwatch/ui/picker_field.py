"""One parameter in the picker's form."""

from __future__ import annotations

from collections.abc import Sequence

from rich.cells import cell_len
from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Input, Label

from gpuwatch.engine.params import RawParams, alternatives, parse_value
from gpuwatch.errors import UsageError
from gpuwatch.records.workloads import Description, Parameter, as_text
from gpuwatch.render.lines import clean
from gpuwatch.render.workloads import choices_of

_BETWEEN_TEXTS = " | "  # alternatives from a repeated -p, where a comma is part of the value
_CHOSEN = "bold underline $primary"
_CYCLE_KEYS = {"left": -1, "right": 1, "space": 1}


class Field(Horizontal):
    """An empty one stands for the default, which shows in its place."""

    def __init__(self, parameter: Parameter, texts: Sequence[str], name_width: int) -> None:
        free_text = parameter.kind in ("str", "path")
        super().__init__(classes="wide" if free_text and not parameter.choices else "")
        self.parameter = parameter
        self._choices = choices_of(parameter)
        self._given = tuple(texts)
        self._given_text = clean((_BETWEEN_TEXTS if free_text else ",").join(texts))
        self._splits = free_text and len(texts) > 1
        self._default = "" if parameter.required else as_text(parameter.default)
        placeholder = "required" if parameter.required else clean(self._default)
        self.input = _Entry(self._given_text, placeholder, compact=True)
        self._label = Label(Content(clean(parameter.name)), classes="name")
        self._label.styles.width = name_width
        self._hint = Label(self._hint_text(), classes="hint")

    def compose(self) -> ComposeResult:
        yield from (self._label, self.input, self._hint)

    @property
    def assignments(self) -> RawParams:
        text = self.input.value
        if text == self._given_text:
            texts: Sequence[str] = self._given
        else:
            texts = text.split(_BETWEEN_TEXTS) if self._splits else [text]
            texts = texts if text.strip() else []
        return tuple((self.parameter.name, each) for each in texts)

    @property
    def problem(self) -> str | None:
        if self.parameter.required and not self.assignments:
            return f"{self.parameter.name} needs a value."
        try:
            self._values()
        except UsageError as error:
            return str(error)
        return None

    def _values(self) -> list[str]:
        """What the text comes to, each value in its usual spelling."""
        if not self.assignments:
            return [self._default]
        options = alternatives(Description("", "", (self.parameter,)), self.assignments)
        return [as_text(parse_value(self.parameter, text)) for ((_, text),) in options]

    def reset(self) -> None:
        self._given, self._given_text = (), ""
        self.input.value = ""

    def cycle(self, change: int) -> bool:
        """False where the field holds other text, in which the key should do as it usually does."""
        current = self.input.value or self._default
        if not self._choices or (self.input.value and current not in self._choices):
            return False
        at = self._choices.index(current) + change if current in self._choices else 0
        self._set(self._choices[at % len(self._choices)])
        return True

    def _set(self, choice: str) -> None:
        self.input.value = choice
        self.input.select_all()

    def on_mount(self) -> None:
        self.on_input_changed()

    def on_input_changed(self) -> None:
        self.set_class(bool(self.assignments and self.problem), "invalid")
        self._hint.update(self._hint_text(), layout=False)

    def on_click(self, event: events.Click) -> None:
        self.input.focus()
        x = event.screen_x - self._hint.content_region.x
        for choice in self._choices:
            width = cell_len(clean(choice)) + 2
            if 0 <= x < width:
                self._set(choice)
            x -= width

    def _hint_text(self) -> Content:
        chosen = [] if self.problem else self._values()
        chips: list[str | tuple[str, str]] = [
            part
            for each in self._choices
            for part in (" ", (clean(each), _CHOSEN if each in chosen else "$foreground"), " ")
        ]
        return Content.assemble(*chips, " ", clean(self.parameter.help))


class _Entry(Input):
    def on_key(self, event: events.Key) -> None:
        field = self.query_ancestor(Field)
        types_a_space = event.key == "space" and field.parameter.kind in ("str", "path")
        if event.key in _CYCLE_KEYS and not types_a_space and field.cycle(_CYCLE_KEYS[event.key]):
            event.stop().prevent_default()
