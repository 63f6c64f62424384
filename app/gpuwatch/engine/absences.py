"""Notices that gpuwatch itself was stopped, as by SIGSTOP or a debugger, while its hosts ran on.

Nobody read their rings, their output or the sensors meanwhile, so a step that prints was blocked.
"""

from __future__ import annotations

_SHORTEST_NS = 2_000_000_000
_TIME_TO_RECOVER_NS = 1_500_000_000
_FADING = 0.95  # at each tick


class Absences:
    def __init__(self, now_ns: int) -> None:
        self.back_ns = 0  # when the latest ended
        self._left_ns = self._ticked_ns = now_ns
        self._long_gap_ns = 0.0

    def ends_one(self, now_ns: int) -> bool:
        """Call at each tick. On an overloaded machine all ticks are late, which is no absence."""
        gap_ns = now_ns - self._ticked_ns
        longest_ns = max(_SHORTEST_NS, 2 * self._long_gap_ns)
        was_absent = gap_ns > longest_ns
        if was_absent:
            self._left_ns, self.back_ns = self._ticked_ns, now_ns
        self._ticked_ns = now_ns
        # A long stop must not hide the next, so the mark only doubles with each.
        self._long_gap_ns = max(min(gap_ns, longest_ns), _FADING * self._long_gap_ns)
        return was_absent

    def judged_at_ns(self, now_ns: int) -> int:
        """Just after one, no step has grown older by it."""
        is_recent = self.back_ns and now_ns - self.back_ns < _TIME_TO_RECOVER_NS
        return self._left_ns if is_recent else now_ns
