"""A visit, with the readings that go with it."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from gpuwatch.analysis.ranks import GroupSteps
from gpuwatch.analysis.tally import Mean, Tally, most
from gpuwatch.analysis.visit import Visit
from gpuwatch.engine.card_watch import CardWatch
from gpuwatch.engine.cluster import usage_of
from gpuwatch.engine.crew import Crew
from gpuwatch.engine.rig import Rig
from gpuwatch.host.rendezvous import EMPTY_ROUND_NS
from gpuwatch.records.events import Visited
from gpuwatch.records.evidence import Evidence, ThreadUsage
from gpuwatch.records.steps import DEVICE_WAIT
from gpuwatch.sensors.load import machine_usage

_WAIT_FOR_SENSORS_S = 2.5
_SHORTEST_KEPT_S = 1.0


class Stay:
    def __init__(self, crew: Crew, rig: Rig, fresh: bool, length_s: float | None) -> None:
        self._crew = crew
        self._rig = rig
        self._workers = tuple(crew.workers)
        self._pids = {each.host.pid for each in self._workers if each.host}
        self.count = len(self._workers)
        self._began = time.monotonic()
        for pid in self._pids:
            rig.hosts.restart_peak(pid)
        rig.hosts.refresh()
        crew.restart_arrivals()
        for worker in self._workers:
            worker.forget_last_step()
        self._usages_before = self._usages()
        self._counters_before = self._counters()
        self._background_before = self._background_work()
        self.start_ns = rig.now_ns()
        self._visit = Visit(
            self.start_ns, fixed_rate=crew.curve.fixed_rate, fresh_workers=fresh, length_s=length_s
        )
        self._seen = Tally()
        self._steps = 0
        self._device_waits_s = dict.fromkeys(self._workers, 0.0)
        self._cards = CardWatch(self._workers, self._began)
        self._group = GroupSteps() if crew.curve.is_group else None
        self._one_hung = False

    @property
    def is_worth_keeping(self) -> bool:
        return self._visit.total.seconds >= _SHORTEST_KEPT_S or self._visit.has_enough

    @property
    def has_enough(self) -> bool:
        if not self._visit.has_enough:
            return False
        has_all = self._cards.has_enough and self._memory_mib() is not None
        return has_all or time.monotonic() - self._began > _WAIT_FOR_SENSORS_S

    def tick(self, read_ns: int) -> None:
        fresh = [(each.number, steps) for each in self._workers for steps in each.fresh]
        for worker in self._workers:
            for steps in worker.fresh:
                self._device_waits_s[worker] += steps.total_ns(DEVICE_WAIT) / 1e9
        if self._group:
            merged = self._group.add([each.fresh for each in self._workers])
            fresh = [(0, merged)] if merged else []
        for number, steps in fresh:
            self._visit.add(number, steps)
            self._steps += steps.count
        moving = [each for each in self._workers if self._group or not each.left_behind]
        starts_ns = [each.step_start_ns for each in moving if each.step_start_ns is not None]
        if moving:
            seen_ns = min(each.seen_ns(read_ns) for each in moving)
            self._visit.advance(min([seen_ns, *starts_ns]), self._crew.expected_step_ns / 1e9)
        # With nobody moving it is a stall of the whole step, which its latency will show.
        if moving and (starved := self.count - len(moving)) > self._seen.starved:
            self._seen = replace(self._seen, starved=starved)
        self._one_hung |= any(each.hung for each in self._workers)
        self._cards.read(self._rig.gpus(), self._crew.background)
        peak_mib = most(self._seen.peak_memory_mib, self._memory_mib())
        self._seen = replace(self._seen, peak_memory_mib=peak_mib)

    def _usages(self) -> list[ThreadUsage]:
        fixed_rate = self._crew.curve.fixed_rate
        return [each.read_usage(self._rig.threads, fixed_rate=fixed_rate) for each in self._workers]

    def _counters(self) -> Evidence:
        cpu_s = [self._rig.hosts.cpu_seconds(pid) for pid in self._pids]
        nodes, background = {w.node for w in self._workers if w.node}, self._crew.background
        machine = usage_of(nodes) if nodes else machine_usage()
        if background and machine.busy_s is not None:  # or it would pass for another program
            machine = replace(machine, busy_s=machine.busy_s - background.own_cpu_s)
        return Evidence(
            seconds=time.monotonic(),
            machine=machine,
            host_cpu_s=None if None in cpu_s else sum(filter(None, cpu_s)),
        )

    def _background_work(self) -> tuple[int, float]:
        background = self._crew.background
        return (background.steps, background.items) if background else (0, 0.0)

    def _over_hosts(self, read_mib: Callable[[int], float | None]) -> float | None:
        sizes = [read_mib(pid) for pid in (*self._pids, *self._crew.fleet.preloader.pids)]
        return None if None in sizes else sum(filter(None, sizes))

    def _memory_mib(self) -> float | None:
        return self._over_hosts(lambda pid: self._rig.hosts.memory_mib(pid, since=self._began))

    def observe(self, *, usages_just_read: bool = False) -> None:
        """Read the counters. They describe this visit only while the crew is unchanged."""
        latest = [each.usage for each in self._workers] if usages_just_read else self._usages()
        ends = zip(self._workers, latest, self._usages_before, strict=True)
        usages = [worker.with_collectives(now - then) for worker, now, then in ends]
        before, now = self._counters_before, self._counters()
        cpu_known = now.host_cpu_s is not None and before.host_cpu_s is not None
        evidence = Evidence(
            seconds=now.seconds - before.seconds,
            steps=self._steps,
            threads=sum(usages, ThreadUsage()),
            machine=now.machine - before.machine,
            host_cpu_s=(now.host_cpu_s or 0) - (before.host_cpu_s or 0) if cpu_known else None,
            device_wait_s=sum(self._device_waits_s.values()),
            on_gpu=any(each.gpu_uuid for each in self._workers),
            gpu_readings=self._cards.readings,
            gpu_throttled_readings=int(self._cards.seen.throttled.total),
        )
        empty_round_ns = self._crew.fleet.rendezvous.words[EMPTY_ROUND_NS]
        memory_mib = self._memory_mib()
        peak_mib = None if memory_mib is None else self._over_hosts(self._rig.hosts.peak_mib)
        self._seen = replace(
            self._seen,
            evidence=evidence,
            memory_mib=memory_mib,
            peak_memory_mib=most(self._seen.peak_memory_mib, peak_mib),
            empty_round_ms=Mean().including(empty_round_ns / 1e6 or None),
        )
        if self._crew.background:
            (steps, items), at_first = self._background_work(), self._background_before
            self._seen = replace(
                self._seen,
                background_steps=Mean(steps - at_first[0], evidence.seconds),
                background_items=Mean(items - at_first[1], evidence.seconds),
            )
        if self._group:
            splits = map(ThreadUsage.split, usages, self._device_waits_s.values())
            waits = (Mean().including(each.communication if each else None) for each in splits)
            self._seen = replace(self._seen, rank_waits=tuple(waits))

    def visited(self) -> Visited:
        from_s, to_s = self._visit.span_s
        return Visited(
            elapsed_s=self._rig.elapsed_s(),
            series=self._crew.curve.number,
            workers=self.count,
            from_s=from_s,
            to_s=to_s,
        )

    def tally(self) -> Tally:
        work = self._visit.total
        steady_visits = int(self._visit.steady and not self._one_hung)
        seen = self._seen + self._cards.seen
        return replace(
            seen, work=work, visit_rates=(work.items_per_s,), steady_visits=steady_visits
        )
