"""Notices `torch.compile` at work in a step, and has one thread do it for all."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

_RECHECK_S = 0.05
# A first step that has not begun to compile by then may be waiting for its siblings.
_TIME_TO_BEGIN_S = 3.0


def _dynamo_callbacks() -> Any:
    return getattr(sys.modules.get("torch._dynamo.callback"), "callback_handler", None)


def keep_variants_in_order() -> None:
    """A thread that searches the compiled variants while torch reorders them compiles again."""
    frames = getattr(getattr(sys.modules["torch"]._C, "_dynamo", None), "eval_frame", None)
    if reorder := getattr(frames, "_set_lru_cache", None):
        reorder(False)


class CompileWatch:
    def __init__(self) -> None:
        self._thread = threading.local()
        self._under_way: contextlib.ExitStack | None = None
        self._pilot = threading.Lock()
        self._first_step_over = threading.Event()

    def watch_this_thread(self, compiling: Callable[[], AbstractContextManager[None]]) -> None:
        self._thread.compiling = compiling
        callbacks = _dynamo_callbacks()
        if callbacks and self._on_start not in callbacks.start_callbacks:
            callbacks.register_start_callback(self._on_start)
            callbacks.register_end_callback(self._on_end)
            keep_variants_in_order()

    def _on_start(self, *_: object) -> None:
        if compiling := getattr(self._thread, "compiling", None):
            self._under_way = contextlib.ExitStack()
            self._under_way.enter_context(compiling())

    def _on_end(self, *_: object) -> None:
        under_way, self._under_way = self._under_way, None
        if under_way:
            under_way.close()

    @contextlib.contextmanager
    def first_step(self, is_leaving: Callable[[], bool]) -> Iterator[None]:
        """One worker goes first. Threads that call a compiled function cold each compile it."""
        if _dynamo_callbacks() is None:
            yield
        elif self._pilot.acquire(blocking=False):
            try:
                yield
            finally:
                self._first_step_over.set()
        else:
            deadline = time.monotonic() + _TIME_TO_BEGIN_S
            while time.monotonic() < deadline and not is_leaving():
                if self._first_step_over.wait(_RECHECK_S):
                    break
                if self._under_way:
                    deadline = time.monotonic() + _TIME_TO_BEGIN_S
            yield
