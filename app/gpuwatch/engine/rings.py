"""Turns copies of a worker's ring into steps on the session's clock."""

from __future__ import annotations

import numpy as np

from gpuwatch.engine.ring_tap import RingTap
from gpuwatch.host import ring
from gpuwatch.records import steps as names
from gpuwatch.records.cluster import RingCopy
from gpuwatch.records.steps import UNKNOWN_NS, Ints, Steps


class Ring:
    """As of the latest `take`. A cluster's node sends its copies, which are given to `add`."""

    def __init__(self) -> None:
        self.phases: list[str] = []
        self.paused = False
        self.warm_since_ns: int | None = None
        self.next_start_ns: int | None = None  # of the first step not yet taken, if it has begun
        self.read_ns: int | None = None  # None where the ring is read at each `take`
        self._copies: list[tuple[RingCopy, int]] = []

    def add(self, copy: RingCopy, origin_ns: int) -> None:
        """`origin_ns` is the session's start, on the clock of the copy's machine."""
        self._copies.append((copy, origin_ns))

    def take(self) -> Steps | None:
        """The steps finished since the last call."""
        if not self._copies:
            return None
        copies, self._copies = self._copies, []
        latest, origin_ns = copies[-1]
        self.paused = latest.paused
        self.warm_since_ns = latest.warm_ns - origin_ns if latest.warm_ns else None
        self.next_start_ns = latest.next_start_ns - origin_ns if latest.next_start_ns else None
        parts = [self._steps(copy, origin_ns) for copy, origin_ns in copies if copy.count]
        return Steps.join(parts) if parts else None

    def _steps(self, copy: RingCopy, origin_ns: int) -> Steps:
        columns = {column: np.frombuffer(data, np.int64) for column, data in copy.columns.items()}
        start, end = columns[ring.START], columns[ring.END]
        durations: dict[str, Ints] = {}
        if (arrival := columns.get(ring.ARRIVAL)) is not None:
            durations[names.QUEUE] = np.where(arrival > 0, (start - arrival).clip(0), UNKNOWN_NS)
        if (launched := columns.get(ring.LAUNCHED)) is not None:
            durations[names.DEVICE_WAIT] = np.where(launched > 0, end - launched, UNKNOWN_NS)
        if (device := columns.get(ring.DEVICE)) is not None:
            durations[names.DEVICE] = np.where(device > 0, device, UNKNOWN_NS)
        for column, phase in enumerate(self.phases, ring.FIRST_PHASE):
            if column in columns:
                durations[names.PHASE_PREFIX + phase] = columns[column]
        items = columns[ring.ITEMS].view(np.float64)
        return Steps(
            count=copy.count,
            ordinal=np.arange(copy.first, copy.first + len(start)),
            start_ns=start - origin_ns,
            end_ns=end - origin_ns,
            items=np.where((items > 0) & (items < np.inf), items, 0.0),
            warm=(start >= copy.warm_ns) & bool(copy.warm_ns),
            durations=durations,
        )

    def close(self) -> None:
        self._copies.clear()


class RingReader(Ring):
    """A ring on this machine."""

    def __init__(self, fd: int, offset: int, origin_ns: int) -> None:
        super().__init__()
        self._tap = RingTap(fd, offset)
        self._origin_ns = origin_ns

    def take(self) -> Steps | None:
        self.add(self._tap.copy(), self._origin_ns)
        return super().take()

    def close(self) -> None:
        self._tap.close()
