"""How far another machine's clock is ahead of ours, from the times of requests and answers."""

from __future__ import annotations

from collections import deque

_SAMPLES = 64
_FASTEST_DRIFT = 5e-4  # ten times a poor crystal's


class ClockOffset:
    """The quickest recent exchange gives the offset, to within half its round trip."""

    def __init__(self) -> None:
        self._samples: deque[tuple[int, int]] = deque(maxlen=_SAMPLES)
        self._offset_ns: int | None = None
        self._asked_ns = 0

    def add(self, sent_ns: int, arrived_ns: int, answered_ns: int, returned_ns: int) -> None:
        """The first and last times are ours, and the middle two are theirs."""
        round_trip_ns = (returned_ns - sent_ns) - (answered_ns - arrived_ns)
        offset_ns = ((arrived_ns - sent_ns) + (answered_ns - returned_ns)) // 2
        self._samples.append((round_trip_ns, offset_ns))

    def at(self, now_ns: int) -> int:
        """It follows the estimate slowly: a jump would add to a window's time, or take from it."""
        best_ns = min(self._samples)[1]
        if self._offset_ns is None:
            self._offset_ns = best_ns
        most_ns = int((now_ns - self._asked_ns) * _FASTEST_DRIFT)
        self._offset_ns += max(-most_ns, min(best_ns - self._offset_ns, most_ns))
        self._asked_ns = now_ns
        return self._offset_ns
