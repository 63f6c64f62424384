"""Whether a host's workers may step, and how to make them stand still."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator

_POLL_S = 0.002


class Attention:
    """Asks a worker to look up from its steps."""

    def __init__(self) -> None:
        self.wanted = False  # read once a step: cheaper than the event
        self.event = threading.Event()
        # Set before the worker looks at the floor, so that no hold can slip in between.
        self.stepping = False

    def call(self) -> None:
        self.wanted = True
        self.event.set()

    def clear(self) -> None:
        self.event.clear()
        self.wanted = False


class Floor:
    def __init__(self) -> None:
        self.workers: set[Attention] = set()
        self._paused = False
        self._holds: list[bool] = []  # for each, whether it is long enough to show as a pause

    @property
    def closed(self) -> bool:
        return self._paused or bool(self._holds)

    @property
    def looks_paused(self) -> bool:
        return self._paused or any(self._holds)

    def set_paused(self, paused: bool) -> None:
        self._paused = paused
        self._call_all()

    @contextlib.contextmanager
    def held(self, *, shown: bool = False) -> Iterator[None]:
        """No new step begins. Those under way go on."""
        self._holds.append(shown)
        self._call_all()
        try:
            yield
        finally:
            self._holds.remove(shown)
            self._call_all()

    def await_rest(self, apart_from: Attention, patience_s: float) -> None:
        deadline = time.monotonic() + patience_s
        while time.monotonic() < deadline and any(
            each.stepping for each in self.workers.copy() - {apart_from}
        ):
            time.sleep(_POLL_S)

    def _call_all(self) -> None:
        for attention in self.workers.copy():
            attention.call()
