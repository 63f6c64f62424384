"""The picker's second page: a workload's parameters, checked as they are typed."""

from __future__ import annotations

from typing import ClassVar

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Button, Input, Label

from gpuwatch.engine.params import RawParams, alternatives
from gpuwatch.errors import UsageError
from gpuwatch.records.workloads import Description
from gpuwatch.render.lines import clean
from gpuwatch.render.workloads import explain
from gpuwatch.ui.note import Note
from gpuwatch.ui.picker_field import Field

_WIDEST_NAME = 24


class ParameterForm(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", priority=True),
        Binding("down", "move(1)", priority=True),
        Binding("left", "move(-1)"),
        Binding("right", "move(1)"),
    ]

    class Submitted(Message):
        pass

    class Left(Message):
        pass

    def __init__(self, workload: str, description: Description, params: RawParams) -> None:
        super().__init__()
        self.workload = workload
        self.note = Note()
        self._description = description
        self._insisted = False  # until then, a required field that is empty is no mistake
        widest = max((cell_len(each.name) for each in description.parameters), default=0)
        self._fields = [
            Field(
                each,
                [text for key, text in params if key.replace("-", "_") == each.name],
                min(widest, _WIDEST_NAME) + 2,
            )
            for each in description.parameters
        ]
        labels = ["Run", "Defaults", "Back"] if self._fields else ["Run", "Back"]
        self._buttons = [Button(label, id=label.lower(), compact=True) for label in labels]
        self._series = Label(classes="series")
        self._stops: list[Widget] = [*(each.input for each in self._fields), *self._buttons]

    def compose(self) -> ComposeResult:
        counts = f"{self._description.summary} Counts {self._description.unit}.".strip()
        yield Label(Content(clean(counts)), classes="summary")
        yield VerticalScroll(*self._fields, can_focus=False)
        yield self.note
        yield Horizontal(*self._buttons, self._series, classes="buttons")

    @property
    def params(self) -> RawParams:
        return tuple(pair for field in self._fields for pair in field.assignments)

    def take_focus(self) -> None:
        self.screen.set_focus(self._stops[0])

    def action_move(self, change: int) -> None:
        focused = self.screen.focused
        at = self._stops.index(focused) if focused in self._stops else -change
        self.screen.set_focus(self._stops[(at + change) % len(self._stops)])

    def on_descendant_focus(self) -> None:
        self._comment()

    def on_input_changed(self) -> None:
        self._comment()

    def _comment(self) -> None:
        """On the field that is being edited; a mistake in another one keeps its mark."""
        field = next((each for each in self._fields if each.input is self.screen.focused), None)
        for each in self._fields:
            each.set_class(each is field, "current")
        count, problem = self._check()
        if field and field.problem and (field.assignments or self._insisted):
            self.note.say(field.problem, error=True)
        elif field and (count or any(each.problem for each in self._fields)):
            self.note.say(explain(field.parameter))
        else:
            self.note.say(
                problem or ("" if self._fields else "It has no parameters."), error=not count
            )
        several = f"{count} series: s sweeps them all" if count > 1 else ""
        self._series.update(several or ("1,8 compares two values" if self._fields else ""))

    def _check(self) -> tuple[int, str | None]:
        """The number of series that the form asks for, or else what is wrong with it."""
        if problem := next(filter(None, (each.problem for each in self._fields)), None):
            return 0, problem
        try:
            return len(alternatives(self._description, self.params)), None
        except UsageError as error:
            return 0, str(error)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._submit()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.id == "run":
            self._submit()
        elif event.button.id == "back":
            self.post_message(self.Left())
        else:
            for field in self._fields:
                field.reset()

    def _submit(self) -> None:
        if wrong := next((each for each in self._fields if each.problem), None):
            self._insisted = True
            self.screen.set_focus(wrong.input)
            self._comment()
        elif self._check()[0]:
            self.post_message(self.Submitted())
