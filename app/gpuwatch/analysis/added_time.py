"""Where the time went that more workers added to each step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from gpuwatch.records.evidence import HANDOVER_S, Evidence, TimeSplit
from gpuwatch.records.results import Point

Cause = Literal["work", "core", "gil", "device", "lock", "communication", "other"]


@dataclass(frozen=True)
class Observed:
    """A point with its evidence."""

    point: Point
    rate: float  # items a second
    evidence: Evidence
    split: TimeSplit

    @property
    def workers(self) -> int:
        return self.point.workers

    @property
    def sampled(self) -> bool:
        return self.evidence.threads.samples > 0

    @property
    def shares(self) -> dict[Cause, float]:
        """The split, with timed waits as locks: a mere sleep does not grow, so it adds nothing."""
        threads, split = self.evidence.threads, self.split
        timed = split.other * threads.timed_samples
        timed /= max(threads.timed_samples + threads.other_samples, 1)
        return {
            "work": split.running,
            "core": split.core,
            "gil": split.gil or 0.0,
            "device": split.device,
            "lock": (split.lock or 0.0) + timed,
            "communication": split.communication or 0.0,
            "other": split.other - timed,
        }

    @property
    def switches_per_s(self) -> float:
        """How often one worker blocks."""
        return self.evidence.threads.voluntary_switches / self.evidence.threads.observed_s

    @property
    def switches_per_step(self) -> float:
        return self.evidence.threads.voluntary_switches / max(self.evidence.steps, 1)

    @property
    def worker_cores(self) -> float:
        threads = self.evidence.threads
        return self.workers * threads.running_s / threads.observed_s

    @property
    def used_cores(self) -> float:
        """By the workers and all their helpers."""
        return max(self.worker_cores, (self.evidence.host_cpu_s or 0.0) / self.evidence.seconds)

    @property
    def foreign_cores(self) -> float:
        """Taken by other programs, or by other machines on the same hardware."""
        machine = self.evidence.machine
        if machine.busy_s is None or machine.seconds <= 0 or self.evidence.host_cpu_s is None:
            return 0.0
        return max(
            0.0, (machine.busy_s + (machine.steal_s or 0.0)) / machine.seconds - self.used_cores
        )

    @property
    def crowded(self) -> bool:
        """Whether other programs took enough of the cores to be in the workers' way."""
        cores = self.evidence.machine.cores
        if cores is None or self.foreign_cores < max(0.25, 0.1 * cores):
            return False
        return self.foreign_cores + self.used_cores >= 0.75 * cores


@dataclass(frozen=True)
class Growth:
    """The change from a smaller count to a larger one."""

    base: Observed
    top: Observed

    @property
    def speedup(self) -> float:
        return self.top.rate / self.base.rate

    @property
    def efficiency(self) -> float:
        """A step's time at the smaller count over its time at the larger."""
        return self.speedup * self.base.workers / self.top.workers

    @property
    def cpu_per_step_ratio(self) -> float:
        if self.base.used_cores <= 0:
            return 1.0
        return self.top.used_cores / self.base.used_cores / self.speedup

    def grown(self) -> dict[Cause, float]:
        """The time that each cause added, as a share of a step's time at the larger count."""
        before = self.base.shares
        return {
            cause: max(0.0, share - before[cause] * self.efficiency)
            for cause, share in self.top.shares.items()
        }

    def added(self) -> dict[Cause, float]:
        """As `grown`, but the GIL or a lock also bears the cost of being handed over.

        Small torch ops pass the GIL around hundreds of times a step. Each pass burns CPU time and
        queues for a core, which would otherwise look like a shortage of cores.
        """
        added = self.grown()
        contended: Cause = "gil" if added["gil"] >= added["lock"] else "lock"
        if added[contended] > added["other"]:
            for cause in ("work", "core"):
                cost = min(added[cause], self.handover_share)
                added[cause] -= cost
                added[contended] += cost
        return added

    @property
    def productive_cores(self) -> float:
        """The cores in use at the larger count, less those spent on handovers or in spinning."""
        top = self.top
        handovers = min(top.split.running, top.switches_per_s * HANDOVER_S)
        if self.base.workers == 1:  # which hands nothing over, so only growth can be that cost
            handovers = min(handovers, self.grown()["work"])
        spinning = top.worker_cores - top.workers * top.split.running
        return top.used_cores - top.workers * handovers - spinning

    @property
    def handover_share(self) -> float:
        """The most of a worker's time that the added context switches can have cost."""
        switches_per_s = self.top.switches_per_s - self.base.switches_per_s * self.efficiency
        return max(0.0, switches_per_s) * HANDOVER_S
