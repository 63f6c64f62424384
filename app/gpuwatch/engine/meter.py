"""Decides when a crew is being measured, and adds what the sensors saw to each visit."""

from __future__ import annotations

import time
from dataclasses import replace

from gpuwatch.analysis.tally import Mean, Tally
from gpuwatch.analysis.visit import Visit
from gpuwatch.engine.crew import Crew
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.worker import WorkerHandle
from gpuwatch.host.rendezvous import EMPTY_ROUND_NS
from gpuwatch.records.evidence import Evidence, ThreadUsage
from gpuwatch.records.readings import GpuReading
from gpuwatch.records.steps import DEVICE_WAIT
from gpuwatch.sensors.load import machine_usage

_SETTLE_NS = 50_000_000
# The driver averages over up to a second, so earlier readings still describe the old count.
_GPU_LAG_S = 1.0
_WAIT_FOR_SENSORS_S = 2.5
_SHORTEST_KEPT_S = 1.0


class Meter:
    def __init__(self, crew: Crew, rig: Rig) -> None:
        self._crew = crew
        self._rig = rig
        self._stay: _Stay | None = None
        self._measured: set[WorkerHandle] = set()
        self._length_s: float | None = None
        self._suspended = False

    @property
    def has_enough(self) -> bool:
        return self._stay is not None and self._stay.has_enough

    def restart(self, length_s: float | None = None) -> None:
        """End the visit. The next begins once the workers are settled."""
        self.end_visit()
        self._length_s = length_s

    def suspend(self, suspended: bool) -> None:
        self.end_visit()
        self._suspended = suspended

    def tick(self, read_ns: int) -> None:
        """`read_ns` is a moment before the rings were read."""
        crew = self._crew
        if crew.failures:
            self.end_visit()
            if count := len(crew.staying):
                failure = Tally(errors=len(crew.failures), error=crew.failures[0].failure)
                crew.curve.note(count, failure, final=True)
        elif self._stay and (crew.changed_ns > self._stay.start_ns or not self._all_at_work()):
            self.end_visit()
        elif self._stay:
            self._stay.tick(read_ns)
        elif self._all_at_work() and self._old_steps_are_over():
            fresh = not self._measured.issuperset(crew.workers)
            self._measured = set(crew.workers)
            self._stay = _Stay(crew, self._rig, fresh, self._length_s)

    def show_visit(self) -> None:
        if self._stay and self._stay.is_worth_keeping:
            self._stay.observe()
            self._crew.curve.note(self._stay.count, self._stay.tally(), final=False)

    def end_visit(self) -> None:
        stay, self._stay = self._stay, None
        if stay and stay.is_worth_keeping:
            if self._all_at_work() and self._crew.changed_ns <= stay.start_ns:
                stay.observe()
            self._crew.curve.note(stay.count, stay.tally(), final=True)

    def _all_at_work(self) -> bool:
        """One that is left behind counts, since an unfair lock can starve it for ever."""
        workers = self._crew.workers
        at_work = all(
            not (each.leaving or each.ended) and (each.state == "running" or each.left_behind)
            for each in workers
        )
        if self._stay:  # a starved worker may at last get to warm up
            at_work = all(each.placed and not (each.leaving or each.ended) for each in workers)
        any_warm = any(each.warm_since_ns is not None for each in workers)
        return at_work and any_warm and not (self._crew.paused or self._suspended)

    def _old_steps_are_over(self) -> bool:
        """A step that began under another count, or beside a warm-up, ran at another speed."""
        workers = self._crew.workers
        settled_ns = max(self._crew.changed_ns, *(each.warm_since_ns or 0 for each in workers))
        return self._rig.now_ns() >= settled_ns + _SETTLE_NS and all(
            each.step_start_ns is None or each.step_start_ns >= settled_ns
            for each in workers
            if not each.left_behind
        )


class _Stay:
    """A visit, with the readings that go with it."""

    def __init__(self, crew: Crew, rig: Rig, fresh: bool, length_s: float | None) -> None:
        self._crew = crew
        self._rig = rig
        self._workers = tuple(crew.workers)
        self._pids = {each.host.pid for each in self._workers if each.host}
        self.count = len(self._workers)
        self._began = time.monotonic()
        rig.hosts.refresh()
        crew.restart_arrivals()
        self._counters_before = self._counters()
        self.start_ns = rig.now_ns()
        self._visit = Visit(
            self.start_ns, fixed_rate=crew.curve.fixed_rate, fresh_workers=fresh, length_s=length_s
        )
        self._seen = Tally()
        self._steps = 0
        self._device_wait_s = 0.0
        self._gpu_readings = 0
        self._throttled_readings = 0
        self._first_energy: tuple[float, float] | None = None
        self._expects_gpu = False
        self._one_hung = False

    @property
    def is_worth_keeping(self) -> bool:
        return self._visit.total.seconds >= _SHORTEST_KEPT_S or self._visit.has_enough

    @property
    def has_enough(self) -> bool:
        if not self._visit.has_enough:
            return False
        has_gpu = self._gpu_readings > 0 or not self._expects_gpu
        has_all = has_gpu and self._memory_mib() is not None
        return has_all or time.monotonic() - self._began > _WAIT_FOR_SENSORS_S

    def tick(self, read_ns: int) -> None:
        for worker in self._workers:
            for steps in worker.fresh:
                self._visit.add(worker.number, steps)
                self._steps += steps.count
                self._device_wait_s += steps.total_ns(DEVICE_WAIT) / 1e9
        moving = [each for each in self._workers if not each.left_behind]
        starts_ns = [each.step_start_ns for each in moving if each.step_start_ns is not None]
        if moving:
            self._visit.advance(min([read_ns, *starts_ns]), self._crew.expected_step_ns / 1e9)
        # With nobody moving it is a stall of the whole step, which its latency will show.
        if moving and (starved := self.count - len(moving)) > self._seen.starved:
            self._seen = replace(self._seen, starved=starved)
        self._one_hung |= any(each.hung for each in self._workers)
        self._read_gpus()

    def _read_gpus(self) -> None:
        report = self._rig.gpus()
        one_for_each_card = {each.gpu_uuid: each for each in self._workers}.values()
        cards = [card for each in one_for_each_card if (card := each.gpu(report))]
        self._expects_gpu = any(card.status == "ok" for card in cards)
        read_at = time.monotonic() - max((card.age_s for card in cards), default=0.0)
        if not self._expects_gpu or read_at < self._began + _GPU_LAG_S:
            return
        seen, util_pct = self._seen, _total(cards, "util_pct")
        self._gpu_readings += 1
        self._throttled_readings += any(card.throttled for card in cards)
        self._seen = replace(
            seen,
            gpu_util_pct=seen.gpu_util_pct.including(util_pct and util_pct / len(cards)),
            gpu_power_w=seen.gpu_power_w.including(_total(cards, "power_w")),
            gpu_mem_mib=_total(cards, "mem_mib"),
        )
        if (energy_j := _total(cards, "energy_j")) is not None:
            first_at, first_j = self._first_energy = self._first_energy or (read_at, energy_j)
            if read_at - first_at >= _GPU_LAG_S and energy_j > first_j:
                power_w = Mean(energy_j - first_j, read_at - first_at)
                self._seen = replace(self._seen, counter_power_w=power_w)

    def _counters(self) -> Evidence:
        cpu_s = [self._rig.hosts.cpu_seconds(pid) for pid in self._pids]
        usages = (self._rig.threads.usage(each.tid) for each in self._workers if each.tid)
        return Evidence(
            seconds=time.monotonic(),
            threads=sum(usages, ThreadUsage()),
            machine=machine_usage(),
            host_cpu_s=None if None in cpu_s else sum(filter(None, cpu_s)),
        )

    def _memory_mib(self) -> float | None:
        sizes = [self._rig.hosts.memory_mib(pid, since=self._began) for pid in self._pids]
        return None if None in sizes else sum(filter(None, sizes))

    def observe(self) -> None:
        """Read the counters. They describe this visit only while the crew is unchanged."""
        before, now = self._counters_before, self._counters()
        cpu_known = now.host_cpu_s is not None and before.host_cpu_s is not None
        evidence = Evidence(
            seconds=now.seconds - before.seconds,
            steps=self._steps,
            threads=now.threads - before.threads,
            machine=now.machine - before.machine,
            host_cpu_s=(now.host_cpu_s or 0) - (before.host_cpu_s or 0) if cpu_known else None,
            device_wait_s=self._device_wait_s,
            on_gpu=any(each.gpu_uuid for each in self._workers),
            gpu_readings=self._gpu_readings,
            gpu_throttled_readings=self._throttled_readings,
        )
        empty_round_ns = self._crew.fleet.rendezvous.words[EMPTY_ROUND_NS]
        self._seen = replace(
            self._seen,
            evidence=evidence,
            memory_mib=self._memory_mib(),
            empty_round_ms=Mean().including(empty_round_ns / 1e6 or None),
        )

    def tally(self) -> Tally:
        work = self._visit.total
        steady_visits = int(self._visit.steady and not self._one_hung)
        return replace(
            self._seen, work=work, visit_rates=(work.items_per_s,), steady_visits=steady_visits
        )


def _total(cards: list[GpuReading], reading: str) -> float | None:
    values = [getattr(card, reading) for card in cards]
    return None if None in values else float(sum(values))
