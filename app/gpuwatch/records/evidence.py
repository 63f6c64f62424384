"""The counters from which a limit is named. They add over visits and subtract over time."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

_Operation = Callable[[Any, Any], Any]

# The most that a sleep and a wake-up cost a thread. Virtual machines come near it.
HANDOVER_S = 50e-6


@dataclass(frozen=True, kw_only=True)
class TimeSplit:
    """Where workers' time goes, in shares that sum to 1."""

    running: float
    core: float  # ready to run, and waiting for a core
    gil: float | None  # None where the system hides what threads wait on: it is then in `other`
    device: float
    lock: float | None
    other: float  # sleep, I/O, and any wait with a timeout
    communication: float | None = None  # in collectives, or waiting for the other ranks


@dataclass(frozen=True, kw_only=True)
class ThreadUsage:
    """Cumulative counters of one or more worker threads."""

    observed_s: float = 0.0  # thread-seconds
    running_s: float = 0.0
    core_wait_s: float = 0.0
    untracked_s: float = 0.0  # the part of `observed_s` in which core waits could not be read
    shared_gil_s: float = 0.0  # the part of it in which other workers had the same GIL
    voluntary_switches: int = 0
    runnable_samples: int = 0
    gil_samples: int = 0
    lock_samples: int = 0
    timed_samples: int = 0  # a futex wait with a timeout: a lock or a mere sleep
    other_samples: int = 0
    collective_samples: int = 0
    in_group_s: float = 0.0  # the part of `observed_s` as a rank
    peer_wait_s: float = 0.0  # between steps, for the slowest rank
    device_collective_s: float = 0.0  # in NCCL's kernels

    def __add__(self, other: ThreadUsage) -> ThreadUsage:
        return self._combine(other, operator.add)

    def __sub__(self, other: ThreadUsage) -> ThreadUsage:
        return self._combine(other, operator.sub)

    def _combine(self, other: ThreadUsage, operation: _Operation) -> ThreadUsage:
        mine = vars(self)
        combined = object.__new__(ThreadUsage)  # a frozen __init__ takes five times as long
        vars(combined).update(
            zip(mine, map(operation, mine.values(), vars(other).values()), strict=True)
        )
        return combined

    @property
    def blocked_samples(self) -> int:
        on_futex = self.gil_samples + self.lock_samples + self.timed_samples
        return on_futex + self.other_samples + self.collective_samples

    @property
    def samples(self) -> int:
        return self.runnable_samples + self.blocked_samples

    def split(self, device_wait_s: float = 0.0) -> TimeSplit | None:
        """The shares, or None if nothing was observed.

        The scheduler's counters say exactly how long the threads were blocked; the samples only
        divide that time up. `device_wait_s` is time spent waiting on a CUDA stream.
        """
        if self.observed_s <= 0:
            return None
        running = _clamp(self.running_s / self.observed_s, 1.0)
        core = _clamp(self.core_wait_s / self.observed_s, 1.0 - running)
        blocked = 1.0 - running - core
        unseen = 0.0  # neither running nor queued by the counters, yet runnable when sampled
        if self.samples > 0:
            unseen = _clamp(self.runnable_samples / self.samples - running - core, blocked)
        brief_gil = min(unseen, self._most_brief_gil_share())
        if self.untracked_s > 0:
            core, blocked = core + unseen - brief_gil, blocked - unseen + brief_gil
        per_sample = (blocked - brief_gil) / max(self.blocked_samples, 1)
        gil, lock = brief_gil + per_sample * self.gil_samples, per_sample * self.lock_samples
        collectives = per_sample * self.collective_samples
        other = max(0.0, blocked - gil - lock - collectives)
        peers = _clamp(self.peer_wait_s / self.observed_s, other)
        other -= peers

        # A stream wait spins, so it was counted as runnable, unless CUDA was told to sleep in it.
        waited = _clamp(device_wait_s / self.observed_s, 1.0)
        spun = min(waited, running + core)
        slept = min(waited - spun, other)
        not_spinning = 1.0 - spun / (running + core) if spun else 1.0
        on_device = _clamp(self.device_collective_s / self.observed_s, spun + slept)
        return TimeSplit(
            running=running * not_spinning,
            core=core * not_spinning,
            gil=gil if self.samples > 0 else None,
            device=spun + slept - on_device,
            lock=lock if self.samples > 0 else None,
            other=other - slept,
            communication=collectives + peers + on_device if self.in_group_s > 0 else None,
        )

    def _most_brief_gil_share(self) -> float:
        """How much time can have gone in GIL waits that were too brief to be sampled.

        With no core to spare, the sampler wakes on the core that a waiting worker has just left,
        and a wait of microseconds is over before it looks.
        """
        by_gil = self.gil_samples > self.lock_samples or self.blocked_samples == 0
        if self.shared_gil_s <= 0 or not by_gil:
            return 0.0
        return self.voluntary_switches * HANDOVER_S / self.observed_s


@dataclass(frozen=True, kw_only=True)
class MachineUsage:
    """Cumulative counters of the cores that we may run on, and their number."""

    seconds: float = 0.0
    busy_s: float | None = None  # core-seconds, of all programs
    steal_s: float | None = None  # core-seconds that the hypervisor gave to other machines
    quota_periods: int | None = None
    throttled_periods: int | None = None
    cores: int | None = None
    quota_cores: float | None = None

    def __add__(self, other: MachineUsage) -> MachineUsage:
        return other if self == MachineUsage() else self._combine(other, operator.add)

    def __sub__(self, other: MachineUsage) -> MachineUsage:
        return self._combine(other, operator.sub)

    def _combine(self, other: MachineUsage, operation: _Operation) -> MachineUsage:
        if other == MachineUsage():
            return self
        return MachineUsage(
            seconds=operation(self.seconds, other.seconds),
            busy_s=_if_known(operation, self.busy_s, other.busy_s),
            steal_s=_if_known(operation, self.steal_s, other.steal_s),
            quota_periods=_if_known(operation, self.quota_periods, other.quota_periods),
            throttled_periods=_if_known(operation, self.throttled_periods, other.throttled_periods),
            cores=self.cores,
            quota_cores=self.quota_cores,
        )


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What was observed while one point was measured."""

    seconds: float = 0.0
    steps: int = 0
    threads: ThreadUsage = field(default_factory=ThreadUsage)  # summed over the workers
    machine: MachineUsage = field(default_factory=MachineUsage)
    host_cpu_s: float | None = None  # all threads and descendants of the hosts
    device_wait_s: float = 0.0  # summed over the workers
    on_gpu: bool = False
    gpu_readings: int = 0
    gpu_throttled_readings: int = 0

    def __add__(self, other: Evidence) -> Evidence:
        if Evidence() in (self, other):
            return other if self == Evidence() else self
        return Evidence(
            seconds=self.seconds + other.seconds,
            steps=self.steps + other.steps,
            threads=self.threads + other.threads,
            machine=self.machine + other.machine,
            host_cpu_s=_if_known(operator.add, self.host_cpu_s, other.host_cpu_s),
            device_wait_s=self.device_wait_s + other.device_wait_s,
            on_gpu=self.on_gpu or other.on_gpu,
            gpu_readings=self.gpu_readings + other.gpu_readings,
            gpu_throttled_readings=self.gpu_throttled_readings + other.gpu_throttled_readings,
        )


def _if_known(operation: _Operation, left: float | None, right: float | None) -> Any:
    return None if left is None or right is None else operation(left, right)


def _clamp(share: float, most: float) -> float:
    return max(0.0, min(share, most))
