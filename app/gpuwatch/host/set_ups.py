"""Building models and importing transformers are not safe from several threads at once."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

_RECHECK_S = 0.1
_PATIENCE_WITH_A_LEAVER_S = 10.0


class SetUpQueue:
    """One set-up at a time. A removed worker whose set-up hangs does not hold it up for ever."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holder: Callable[[], bool] | None = None

    @contextlib.contextmanager
    def turn(self, is_leaving: Callable[[], bool]) -> Iterator[bool]:
        """Gives False to a worker that was removed while it waited."""
        granted = self._wait(is_leaving)
        try:
            yield granted
        finally:
            with self._changed:
                if self._holder is is_leaving:
                    self._holder = None
                    self._changed.notify_all()

    def _wait(self, is_leaving: Callable[[], bool]) -> bool:
        with self._changed:
            last_wanted = time.monotonic()
            while self._holder and not is_leaving():
                if not self._holder():
                    last_wanted = time.monotonic()
                elif time.monotonic() - last_wanted > _PATIENCE_WITH_A_LEAVER_S:
                    break
                self._changed.wait(_RECHECK_S)
            if is_leaving():
                return False
            self._holder = is_leaving
            return True
