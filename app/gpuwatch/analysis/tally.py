"""Adds a count's visits up into its point."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import TypeVar

from gpuwatch.analysis.added_time import Observed
from gpuwatch.analysis.histogram import MIN_STEPS_FOR_P99
from gpuwatch.analysis.intervals import interval
from gpuwatch.analysis.ranks import straggler
from gpuwatch.analysis.windows import Window
from gpuwatch.records.evidence import Evidence
from gpuwatch.records.results import Point, PointStatus

_Number = TypeVar("_Number", int, float)
_FULLY_BUSY = 0.99
_POISSON_DEVIATIONS = 3.5


@dataclass(frozen=True)
class Mean:
    total: float = 0.0
    weight: float = 0.0

    def __add__(self, other: Mean) -> Mean:
        return Mean(self.total + other.total, self.weight + other.weight)

    def including(self, value: float | None) -> Mean:
        return self if value is None else self + Mean(value, 1)

    @property
    def value(self) -> float | None:
        return self.total / self.weight if self.weight else None


@dataclass(frozen=True, kw_only=True)
class Tally:
    """What one or more visits found. Adding keeps the order: the right side is the later."""

    work: Window = field(default_factory=Window)
    visit_rates: tuple[float, ...] = ()
    steady_visits: int = 0
    starved: int = 0
    errors: int = 0
    error: str | None = None  # of the latest visit
    evidence: Evidence = field(default_factory=Evidence)
    memory_mib: float | None = None
    gpu_mem_mib: float | None = None
    gpu_util_pct: Mean = Mean()
    gpu_power_w: Mean = Mean()
    counter_power_w: Mean = Mean()  # from the energy counter: joules over seconds
    empty_round_ms: Mean = Mean()
    peak_memory_mib: float | None = None
    peak_gpu_mem_mib: float | None = None
    throttled: Mean = Mean()  # 1 for each reading in which the clock was cut
    foreign_gpu_processes: int | None = None
    background_steps: Mean = Mean()  # over seconds
    background_items: Mean = Mean()
    rank_waits: tuple[Mean, ...] = ()  # each rank's share of time in communication

    def __add__(self, later: Tally) -> Tally:
        return Tally(
            work=Window.of([self.work, later.work]),
            visit_rates=self.visit_rates + later.visit_rates,
            steady_visits=self.steady_visits + later.steady_visits,
            starved=max(self.starved, later.starved),
            errors=self.errors + later.errors,
            error=later.error,
            evidence=self.evidence + later.evidence,
            # Allocators keep what departed threads used, so the least is what this count needs.
            memory_mib=_least(self.memory_mib, later.memory_mib),
            gpu_mem_mib=_least(self.gpu_mem_mib, later.gpu_mem_mib),
            gpu_util_pct=self.gpu_util_pct + later.gpu_util_pct,
            gpu_power_w=self.gpu_power_w + later.gpu_power_w,
            counter_power_w=self.counter_power_w + later.counter_power_w,
            empty_round_ms=self.empty_round_ms + later.empty_round_ms,
            peak_memory_mib=most(self.peak_memory_mib, later.peak_memory_mib),
            peak_gpu_mem_mib=most(self.peak_gpu_mem_mib, later.peak_gpu_mem_mib),
            throttled=self.throttled + later.throttled,
            foreign_gpu_processes=most(self.foreign_gpu_processes, later.foreign_gpu_processes),
            background_steps=self.background_steps + later.background_steps,
            background_items=self.background_items + later.background_items,
            rank_waits=tuple(
                earlier + then
                for earlier, then in zip_longest(
                    self.rank_waits, later.rank_waits, fillvalue=Mean()
                )
            ),
        )

    def point(
        self,
        workers: int,
        *,
        rate: float | None = None,
        in_rounds: bool = False,
        as_group: bool = False,
    ) -> Point:
        at_once = 1 if as_group else workers  # steps under way
        point = Point(
            workers=workers,
            status=self._status(at_once, rate),
            errors=self.errors,
            error=self.error,
            visits=len(self.visit_rates),
        )
        work, latency, evidence = self.work, self.work.latency, self.evidence
        if not work.steps:
            return point
        steps_per_s = work.steps / work.seconds
        low, high = interval(work.items_per_s, self.visit_rates) or (None, None)
        power_w = self.counter_power_w.value or self.gpu_power_w.value
        cpu_s = evidence.host_cpu_s if evidence.seconds else None
        split = evidence.threads.split(evidence.device_wait_s)
        shares = {k: v for k, v in vars(split).items() if v is not None} if split else {}
        waits = {rank: each.value or 0.0 for rank, each in enumerate(self.rank_waits)}
        seen = Observed(point, work.items_per_s, evidence, split) if split else None
        knows_others = seen and evidence.machine.busy_s is not None and cpu_s is not None
        return replace(
            point,
            foreign_cores=seen.foreign_cores if seen and knows_others else None,
            crowded=seen.crowded if seen and knows_others else None,
            steps=round(work.steps),
            seconds=work.seconds,
            steps_per_s=steps_per_s,
            items_per_s=work.items_per_s,
            items_per_s_low=low,
            items_per_s_high=high,
            mean_ms=latency.mean_ms,
            p50_ms=latency.percentile_ms(0.5),
            p90_ms=latency.percentile_ms(0.9),
            p99_ms=latency.percentile_ms(0.99) if round(work.steps) >= MIN_STEPS_FOR_P99 else None,
            max_ms=latency.max_ms,
            cpu_pct=None if cpu_s is None else 100 * cpu_s / evidence.seconds,
            memory_mib=self.memory_mib,
            gpu_util_pct=self.gpu_util_pct.value,
            gpu_mem_mib=self.gpu_mem_mib,
            gpu_power_w=self.gpu_power_w.value,
            joules_per_step=None if power_w is None else power_w / steps_per_s,
            starved=self.starved,
            sampled=work.sampled,
            round_ms=1000 * at_once / steps_per_s if in_rounds else None,
            empty_round_ms=self.empty_round_ms.value,
            phases_ms=work.phases_ms,
            peak_memory_mib=self.peak_memory_mib,
            peak_gpu_mem_mib=self.peak_gpu_mem_mib,
            throttled=self.throttled.total > 0 if self.throttled.weight else None,
            foreign_gpu_processes=self.foreign_gpu_processes,
            background_steps_per_s=self.background_steps.value,
            background_items_per_s=self.background_items.value,
            communication_pct=100 * shares["communication"] if "communication" in shares else None,
            straggler_rank=straggler(waits),
            time_split={part: round(share, 4) for part, share in shares.items()} or None,
        )

    def _status(self, workers: int, rate: float | None) -> PointStatus:
        if self.error is not None:
            return "failed"
        if rate is not None and self._is_behind(workers, rate):
            return "overload"
        settled = 2 * self.steady_visits >= max(1, len(self.visit_rates))
        return "ok" if settled else "noisy"

    def _is_behind(self, workers: int, rate: float) -> bool:
        needs_more_workers = rate * self.work.mean_service_s >= _FULLY_BUSY * workers
        arrived = rate * self.work.seconds
        fell_short = self.work.steps < arrived - _POISSON_DEVIATIONS * math.sqrt(arrived)
        return needs_more_workers or fell_short


def most(*values: _Number | None) -> _Number | None:
    return max((value for value in values if value is not None), default=None)


def _least(*values: float | None) -> float | None:
    return min((value for value in values if value is not None), default=None)
