"""`o`: choose a workload, and then its parameters."""

from __future__ import annotations

import asyncio
import weakref
from dataclasses import dataclass, field
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content

from gpuwatch.engine.catalog import registered
from gpuwatch.engine.describe import Outcome
from gpuwatch.engine.params import RawParams
from gpuwatch.errors import UsageError
from gpuwatch.records.workloads import Description
from gpuwatch.render.lines import clean
from gpuwatch.session import Session
from gpuwatch.ui.dialog import Dialog
from gpuwatch.ui.note import Note
from gpuwatch.ui.picker_form import ParameterForm
from gpuwatch.ui.picker_list import WorkloadList

_LIST_KEYS = "↑↓ pick · enter opens · esc closes"
_FORM_KEYS = "↑↓ move · ←→ choices · enter runs · esc back"


@dataclass
class _Memory:
    """What outlasts one opening of the picker."""

    registered: dict[str, Outcome] = field(default_factory=dict)
    drafts: dict[str, RawParams] = field(default_factory=dict)
    own: str = ""


_memories: weakref.WeakKeyDictionary[Session, _Memory] = weakref.WeakKeyDictionary()


class WorkloadDialog(Dialog[None]):
    """Stays open until the workload has loaded, so that a mistake costs nothing that is running."""

    CSS_PATH = "picker.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "back")]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._memory = memory = _memories.setdefault(session, _Memory())
        running = session.recipe.target.label
        memory.drafts[running] = session.recipe.params
        # Not a user's own from last time: its file may have changed.
        self._known = dict(memory.registered)
        self._registered = list(memory.registered or registered())
        names = dict.fromkeys([*self._registered, *session.workloads_run, running])
        self._list = WorkloadList(list(names), running, self._known, memory.own)
        self._note = Note()
        self._box = Vertical(self._list, self._note, id="picker")
        self._form: ParameterForm | None = None
        self._starting: ParameterForm | None = None
        self._described = asyncio.Event()

    def compose(self) -> ComposeResult:
        yield self._box

    def on_mount(self) -> None:
        self._show_list()
        self.run_worker(self._describe_registered(), group="registered")

    async def _describe_registered(self) -> None:
        if not self._memory.registered:
            self._memory.registered = await asyncio.wrap_future(self._session.describe_registered())
            self._known.update(self._memory.registered)
            self._list.redraw()
        self._described.set()

    def _show_list(self) -> None:
        self._list.display = self._note.display = True
        self._note.say("● marks the workload that is running.")
        self._box.border_title, self._box.border_subtitle = "Choose a workload", _LIST_KEYS
        # Textual's own focusing comes too late for keys that were typed ahead.
        self.set_focus(self._list.typed)

    def on_workload_list_picked(self, event: WorkloadList.Picked) -> None:
        if self._form:  # a second enter, typed ahead
            return
        if event.workload:
            self.run_worker(self._open(event.workload), exclusive=True)
        else:
            self._note.say("Type where it is, such as train.py:step, and press enter.")

    async def _open(self, name: str) -> None:
        self._note.say(f"Loading {name}…")
        if name in self._registered:
            await self._described.wait()
        description = self._known.get(name)
        try:
            if not isinstance(description, Description) or name not in self._registered:
                description = await asyncio.wrap_future(self._session.describe(name))
        except UsageError as error:
            self._note.say(str(error), error=True)
            return
        self._known[name] = description
        self._form = ParameterForm(name, description, self._memory.drafts.get(name, ()))
        self._list.display = self._note.display = False
        self._box.border_title, self._box.border_subtitle = Content(clean(name)), _FORM_KEYS
        await self._box.mount(self._form)
        self._form.take_focus()

    def on_parameter_form_submitted(self) -> None:
        if self._form and self._starting is not self._form:
            self._starting = self._form
            self.run_worker(self._run(self._form))

    async def _run(self, form: ParameterForm) -> None:
        params = form.params
        form.note.say(f"Loading {form.workload}…")
        try:
            await asyncio.wrap_future(self._session.choose(form.workload, params))
        except UsageError as error:
            self._starting = None
            form.note.say(str(error), error=True)
        else:
            self._memory.drafts[form.workload], self._memory.own = params, ""
            self.dismiss()

    def on_parameter_form_left(self) -> None:
        self.action_back()

    def action_back(self) -> None:
        self.workers.cancel_group(self, "default")
        form, self._form = self._form, None
        if form:
            self._memory.drafts[form.workload] = form.params
            self._show_list()
            form.remove()
        else:
            typed = self._list.typed.value
            self._memory.own = typed if "." in typed or ":" in typed else ""
            self.dismiss()
