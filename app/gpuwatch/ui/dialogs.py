"""Asking for a count, and for a workload."""

from __future__ import annotations

import asyncio
import shlex
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Label, OptionList

from gpuwatch.engine.catalog import registered
from gpuwatch.engine.options import MAX_WORKERS, parse_count
from gpuwatch.engine.params import split_assignments
from gpuwatch.errors import UsageError
from gpuwatch.render.lines import clean
from gpuwatch.session import Session

_Answer = TypeVar("_Answer")


class _Note(Label):
    def say(self, text: str, *, error: bool = False) -> None:
        self.set_class(error, "error")
        self.update(Content(clean(text)))


class _Dialog(ModalScreen[_Answer]):
    def on_mount(self) -> None:
        # Textual's own focusing comes too late for keys that were typed ahead.
        self.set_focus(self.query(Input).first())


class CountDialog(_Dialog[int]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog narrow") as box:
            box.border_title, box.border_subtitle = "How many workers?", "enter sets · esc cancels"
            yield Input(placeholder=f"1 to {MAX_WORKERS}", compact=True)
            yield _Note()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            self.dismiss(parse_count(event.value))
        except UsageError as error:
            self.query_one(_Note).say(str(error), error=True)
            event.input.select_all()


class WorkloadDialog(_Dialog[None]):
    """Stays open until the workload has loaded, so that a mistake costs nothing that is running."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("up", "pick(-1)"),
        Binding("down", "pick(1)"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        recipe = session.recipe
        self._names = list(dict.fromkeys([*registered(), *session.workloads_run]))
        self._params_of = {
            recipe.target.label: shlex.join(f"{key}={text}" for key, text in recipe.params)
        }
        self._workload = Input(recipe.target.label, "a name, or file.py:NAME", compact=True)
        self._params = Input(self._params_of[recipe.target.label], "KEY=VALUE ...", compact=True)
        self._list = OptionList(*(Content(clean(name)) for name in self._names), compact=True)
        self._list.can_focus = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = "Choose a workload"
            box.border_subtitle = "↑↓ pick · tab parameters · enter runs · esc cancels"
            yield self._list
            yield Label("Workload", classes="caption")
            yield self._workload
            yield Label("Parameters", classes="caption")
            yield self._params
            yield _Note()

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is self._workload:
            known = event.value in self._names
            self._list.highlighted = self._names.index(event.value) if known else None
            if self._params.value in ("", *self._params_of.values()):
                self._params.value = self._params_of.get(event.value, "")

    def action_pick(self, change: int) -> None:
        at = self._list.highlighted
        self._workload.value = self._names[0 if at is None else (at + change) % len(self._names)]
        self._list.highlighted = self._names.index(self._workload.value)
        self._workload.select_all()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._workload.value = self._names[event.option_index]

    def on_input_submitted(self) -> None:
        self.run_worker(self._run(), exclusive=True)

    async def _run(self) -> None:
        note, name = self.query_one(_Note), self._workload.value.strip()
        note.say(f"Loading {name}…")
        try:
            params = split_assignments(_words(self._params.value))
            await asyncio.wrap_future(self._session.choose(name, params))
        except UsageError as error:
            note.say(str(error), error=True)
        else:
            self.dismiss()


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(f"Cannot read the parameters: {error}. Write them like batch=8.") from None
