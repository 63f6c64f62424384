"""The processes on a card."""

from __future__ import annotations

import time
from collections import defaultdict
from statistics import fmean
from typing import Any

from gpuwatch.records.readings import GpuProcess
from gpuwatch.sensors.nvml import MIB, Link
from gpuwatch.sensors.owners import MPS_SERVER, Owner, owner_of

_LISTS = (
    "nvmlDeviceGetComputeRunningProcesses",
    "nvmlDeviceGetGraphicsRunningProcesses",
    "nvmlDeviceGetMPSComputeRunningProcesses",
)
_SAMPLES_OF_THE_LAST_S = 2.0


class ProcessLister:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._owners: dict[int, Owner] = {}

    def read(self) -> tuple[GpuProcess, ...] | None:
        """None where the driver will not say, which is not the same as no process."""
        compute = self._link.call(_LISTS[0])
        if compute is None:
            return None
        others = (entry for name in _LISTS[1:] for entry in self._link.call(name) or ())
        memory: dict[int, int] = {}
        for entry in (*compute, *others):  # one that draws and computes is in two lists
            memory[entry.pid] = max(memory.get(entry.pid, 0), entry.usedGpuMemory or 0)
        # A host of ours that has ended stays listed while the driver frees its memory.
        known = {pid: each for pid, each in self._owners.items() if each.ours is not None}
        self._owners = {pid: known.get(pid) or owner_of(pid) for pid in sorted(memory)}
        owners = self._owners
        if any(owner.ours for owner in owners.values()):
            server = Owner(MPS_SERVER)
            owners = {p: Owner(MPS_SERVER, True) if o == server else o for p, o in owners.items()}
        busy = (self._link.ask("process samples", self._busy) if memory else None) or {}
        # A context always takes memory, so 0 is a driver that failed to look it up.
        return tuple(
            GpuProcess(pid, owner.name, memory[pid] / MIB or None, busy.get(pid), owner.ours)
            for pid, owner in owners.items()
        )

    def _busy(self, card: Any) -> dict[int, float]:
        since_us = int((time.time() - _SAMPLES_OF_THE_LAST_S) * 1e6)
        samples = defaultdict(list)
        for sample in self._link.nvml.nvmlDeviceGetProcessUtilization(card, since_us):
            if sample.smUtil <= 100:  # the driver also gives impossible ones
                samples[sample.pid].append(sample.smUtil)
        return {pid: round(fmean(each), 1) for pid, each in samples.items()}
