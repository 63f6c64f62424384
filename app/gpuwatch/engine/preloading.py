"""`--start-method preload`: decides whether a series' next host is spawned, forked, or must wait.

The first host is spawned. The template imports each library as that host does, so the two are
ready at about the same time.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable

from gpuwatch.engine.curve import Curve
from gpuwatch.engine.forks import Fork
from gpuwatch.engine.hosts import HostProcess
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.template import Template
from gpuwatch.host.channel import Message

# A first host that imports nothing for so long may be downloading, or waiting for its siblings.
_QUIET_S = 2.0
_NO_SERIES = 0
_NEVER_COPIED_SHARE = 0.85  # of the template's pages. A fork writes to the rest


class Preloader:
    def __init__(self, curve: Curve, rig: Rig, on_change: Callable[[], None]) -> None:
        self._curve = curve
        self._rig = rig
        self._on_change = on_change
        self._template: Template | None = None
        self._teacher: HostProcess | None = None
        self._taught = False
        self._heard_at = 0.0
        self._template_mib = 0.0  # its largest, since forks take shares of its pages
        if curve.start_method == "preload" and sys.platform != "linux":
            self._give_up("it needs Linux")

    @property
    def busy(self) -> bool:
        """The template is using a core, so nothing may be measured."""
        return self._template is not None and self._template.busy

    @property
    def pids(self) -> list[int]:
        """What holds memory on the hosts' behalf."""
        return [self._template.pid] if self._template and self._template.pid else []

    @property
    def wants_teacher(self) -> bool:
        return self._curve.start_method == "preload" and not (self._taught or self._is_teaching())

    def is_ready(self) -> bool:
        """Whether a host can be started now. If not, `on_change` or a tick is the time to ask."""
        template = self._template
        if template is None or template.spare or template.failure:
            return True
        more_to_come = self._is_teaching() and time.monotonic() < self._heard_at + _QUIET_S
        if not (template.busy or more_to_come):
            template.fork()
        return False

    def inherited_mib(self, pid: int) -> float:
        """The part of that host's memory which the next one would get from the template."""
        if (template := self._template) is None or template.spare is None:
            return 0.0
        # The forks include the spare, which stands for the template itself.
        sharers = len(template.forks) if pid in template.forks else 1
        return _NEVER_COPIED_SHARE * self._template_mib / sharers

    def take_fork(self) -> Fork | None:
        """None if the host is to be spawned."""
        if (template := self._template) is None:
            return None
        fork, template.spare = template.spare, None
        if fork:
            self._curve.has_forked = True
        elif template.failure:
            self._give_up(template.failure)
        return fork

    def follow(self, teacher: HostProcess) -> None:
        self._teacher, self._heard_at = teacher, time.monotonic()
        try:
            self._template = self._template or Template(
                self._curve.recipe, self._rig, self._on_change
            )
        except OSError as error:
            self._give_up(f"no template could be started ({error})")

    def hear(self, message: Message) -> None:
        self._heard_at = time.monotonic()
        self._taught |= message["kind"] == "taught"
        if self._template:
            self._template.learn(message)

    def tend(self, *, host_wanted: bool) -> None:
        if (template := self._template) is None:
            return
        template.tend()
        if template.pid and (mib := self._rig.hosts.memory_mib(template.pid)):
            self._template_mib = max(self._template_mib, mib)
        if template.spare and not host_wanted:
            template.spare.dismiss()
            template.spare = None
        # A series that has forks stays `preload` until a host really is spawned.
        if template.failure and not self._curve.has_forked:
            self._give_up(template.failure)

    def close(self) -> None:
        if self._template:
            self._template.close()

    def _is_teaching(self) -> bool:
        return not (self._taught or self._teacher is None or self._teacher.ending)

    def _give_up(self, why: str) -> None:
        if self._curve.start_method == "preload":
            self._curve.preload_failed = True
            self._rig.warn_once(_NO_SERIES, f"Workers are spawned, not preloaded: {why}.")
