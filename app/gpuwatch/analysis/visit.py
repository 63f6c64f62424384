"""One unbroken stay at a worker count: its windows, whether they agree, and when it has enough."""

from __future__ import annotations

import itertools
import statistics
from collections import deque
from collections.abc import Sequence

import numpy as np

from gpuwatch.analysis.histogram import MIN_STEPS_FOR_P99
from gpuwatch.analysis.windows import Window, WorkDone
from gpuwatch.records.steps import Steps

AGREEMENT = 0.10
WINDOWS_IN_A_ROW = 3

_SHORTEST_WINDOW_S = 0.3
_STEPS_IN_A_WINDOW = 5
_LONG_WINDOW_S = 2.0
_GROUPINGS = (1, 2, 4, 8)  # uneven steps agree only over longer windows
_WANTED_ERROR = 0.015
_TIME_FOR_STEPS_S = 2.0
_TIME_FOR_A_QUEUE_S = 3.0
_PATIENCE_S = 6.0
_PATIENCE_FOR_A_TAIL_S = 15.0
_PATIENCE_WINDOWS = 5


class Visit:
    def __init__(
        self,
        start_ns: int,
        *,
        fixed_rate: bool = False,
        fresh_workers: bool = False,
        length_s: float | None = None,
    ) -> None:
        self.total = Window()
        self.steady = False
        self._start_ns = self._edge_ns = start_ns
        self._fixed_rate = fixed_rate
        self._may_hold_warm_up = fresh_workers
        self._length_s = length_s
        self._work: dict[int, WorkDone] = {}
        self._windows: deque[Window] = deque(maxlen=WINDOWS_IN_A_ROW * max(_GROUPINGS))

    def add(self, worker: int, steps: Steps) -> None:
        if worker not in self._work:
            self._work[worker] = WorkDone(self._start_ns)
        self._work[worker].add(steps)

    def advance(self, known_ns: int, step_s: float) -> None:
        """Close a window if one is full. No step that began before `known_ns` is still running."""
        # A little under one step, so that each step of several seconds fills a window.
        longest_s = max(_LONG_WINDOW_S, 0.8 * step_s)
        window_s = min(max(_SHORTEST_WINDOW_S, _STEPS_IN_A_WINDOW * step_s), longest_s)
        if self._length_s is not None:
            left_s = self._length_s - self.total.seconds
            window_s = min(window_s, self._length_s / (WINDOWS_IN_A_ROW + 1), left_s)
        seconds = (known_ns - self._edge_ns) / 1e9
        if seconds < max(window_s, 1e-3):
            return
        if not any(work.has_step_by(known_ns) for work in self._work.values()):
            return
        window = Window(seconds=seconds)
        parts = [part for work in self._work.values() for part in work.credit(window, known_ns)]
        if parts:
            window.latency.add(np.concatenate(parts))
        self._edge_ns = known_ns
        self._keep(window)

    def _keep(self, window: Window) -> None:
        self._may_hold_warm_up &= len(self._windows) != self._windows.maxlen
        self._windows.append(window)
        self.total.merge(window)
        if self.steady:
            return
        windows = list(self._windows)
        for size in _GROUPINGS:
            recent = windows[-WINDOWS_IN_A_ROW * size :]
            if len(recent) < WINDOWS_IN_A_ROW * size:
                return
            groups = [Window.of(recent[at : at + size]) for at in range(0, len(recent), size)]
            if self._agree(groups):
                self.steady = True
                if self._may_hold_warm_up:
                    self._drop_slow_start(windows[: -len(recent)], recent)
                return

    def _agree(self, windows: Sequence[Window]) -> bool:
        # Under a fixed rate the throughput is the arrivals', which vary by design.
        throughput_agrees = self._fixed_rate or _close([each.items_per_s for each in windows])
        return throughput_agrees and _close([each.mean_service_s for each in windows])

    def _drop_slow_start(self, earlier: list[Window], steady: list[Window]) -> None:
        """New workers may stay slow for longer than their own warm-up could tell."""
        slow_s = Window.of(steady).mean_service_s * (1 + AGREEMENT)
        kept = [*itertools.dropwhile(lambda each: each.mean_service_s > slow_s, earlier), *steady]
        self._windows = deque(kept, maxlen=self._windows.maxlen)
        self.total = Window.of(kept)

    @property
    def span_s(self) -> tuple[float, float]:
        return self._edge_ns / 1e9 - self.total.seconds, self._edge_ns / 1e9

    def _patience_s(self) -> float:
        """Longer where one slow step more or less would sway the throughput."""
        if self.total.seconds < _PATIENCE_S or self._fixed_rate:
            return _PATIENCE_S
        p50_ms, p99_ms = (self.total.latency.percentile_ms(each) or 0.0 for each in (0.5, 0.99))
        tail_s = (p99_ms - p50_ms) / 1000 / len(self._work)
        return min(tail_s / _WANTED_ERROR, _PATIENCE_FOR_A_TAIL_S)

    @property
    def has_enough(self) -> bool:
        seconds = self.total.seconds
        if self._length_s is not None:
            return seconds >= self._length_s
        if seconds >= self._patience_s() and (
            self.steady or len(self._windows) >= _PATIENCE_WINDOWS
        ):
            return True
        if not self.steady:
            return False
        if self._fixed_rate:
            return seconds >= _TIME_FOR_A_QUEUE_S and self.total.steps >= MIN_STEPS_FOR_P99
        # Three windows can agree just because a rare slow step missed them all.
        if self.total.steps < MIN_STEPS_FOR_P99 and seconds < _TIME_FOR_STEPS_S:
            return False
        rates = [window.items_per_s for window in self._windows]
        error = statistics.stdev(rates) / len(rates) ** 0.5
        return bool(error <= _WANTED_ERROR * self.total.items_per_s)


def _close(values: Sequence[float]) -> bool:
    return max(values) <= min(values) * (1 + AGREEMENT)
