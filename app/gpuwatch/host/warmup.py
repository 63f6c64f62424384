"""Decides when a worker is warm."""

from __future__ import annotations

_MIN_NS_AFTER_FIRST_STEP = 250_000_000
_STILL_SPEEDING_UP = 0.8
_MAX_STEPS_OF_SPEEDING_UP = 8


class WarmUp:
    """Over after the first step and a quarter second more, once steps stop getting quicker."""

    def __init__(self) -> None:
        self._steps = 0
        self._first_end_ns = 0
        self._previous_ns = 0

    def is_over_after(self, start_ns: int, end_ns: int) -> bool:
        self._steps += 1
        took_ns, previous_ns = end_ns - start_ns, self._previous_ns
        self._previous_ns = took_ns
        if self._steps == 1:
            self._first_end_ns = end_ns
        speeding_up = took_ns < _STILL_SPEEDING_UP * previous_ns
        if speeding_up and self._steps < _MAX_STEPS_OF_SPEEDING_UP:
            return False
        return end_ns - self._first_end_ns >= _MIN_NS_AFTER_FIRST_STEP
