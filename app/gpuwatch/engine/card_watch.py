"""What the workers' cards show during a visit."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gpuwatch.analysis.tally import Mean, Tally, most
from gpuwatch.engine.background import Background
from gpuwatch.engine.worker import WorkerHandle
from gpuwatch.records.readings import GpuReading, GpuReport

# The driver averages over up to a second, so earlier readings still describe the old count.
_GPU_LAG_S = 1.0


class CardWatch:
    def __init__(self, workers: Sequence[WorkerHandle], began: float) -> None:
        self._workers = workers
        self._began = began
        self._first_energy: tuple[float, float] | None = None
        self._expects_gpu = False
        self.readings = 0
        self.seen = Tally()

    @property
    def has_enough(self) -> bool:
        return self.readings > 0 or not self._expects_gpu

    def read(self, report: GpuReport, background: Background | None) -> None:
        ours = [*self._workers, *([background.worker] if background else [])]
        one_for_each_card = {each.gpu_uuid: each for each in reversed(ours)}
        by_uuid = {uuid: each.gpu(report) for uuid, each in one_for_each_card.items()}
        measured = (by_uuid[each.gpu_uuid] for each in self._workers)
        cards = list({id(card): card for card in measured if card}.values())
        self._expects_gpu = any(card.status == "ok" for card in cards)
        read_at = time.monotonic() - max((card.age_s for card in cards), default=0.0)
        if not self._expects_gpu or read_at < self._began + _GPU_LAG_S:
            return
        seen, util_pct, mem_mib = self.seen, _total(cards, "util_pct"), _total(cards, "mem_mib")
        throttled = [card.throttled for card in cards if card.throttled is not None]
        hosts = Counter(card for _, card in {(w.host, id(by_uuid[w.gpu_uuid])) for w in ours})
        foreign = [_foreign_processes(card, hosts[id(card)]) for card in cards]
        self.readings += 1
        self.seen = replace(
            seen,
            gpu_util_pct=seen.gpu_util_pct.including(util_pct and util_pct / len(cards)),
            gpu_power_w=seen.gpu_power_w.including(_total(cards, "power_w")),
            gpu_mem_mib=mem_mib,
            peak_gpu_mem_mib=most(seen.peak_gpu_mem_mib, mem_mib),
            throttled=seen.throttled.including(any(throttled) if throttled else None),
            foreign_gpu_processes=most(seen.foreign_gpu_processes, *foreign),
        )
        if (energy_j := _total(cards, "energy_j")) is not None:
            first_at, first_j = self._first_energy = self._first_energy or (read_at, energy_j)
            if read_at - first_at >= _GPU_LAG_S and energy_j > first_j:
                power_w = Mean(energy_j - first_j, read_at - first_at)
                self.seen = replace(self.seen, counter_power_w=power_w)


def _foreign_processes(card: GpuReading, our_hosts: int) -> int | None:
    """In a container the driver's PIDs tell nothing, but more of them than our hosts still do."""
    if card.processes is None:
        return None
    marks = [process.ours for process in card.processes]
    unclaimed_hosts = max(0, our_hosts - marks.count(True))
    return marks.count(False) + max(0, marks.count(None) - unclaimed_hosts)


def _total(cards: list[GpuReading], reading: str) -> float | None:
    values = [getattr(card, reading) for card in cards]
    return None if None in values else float(sum(values))
