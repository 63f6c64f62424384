"""What all series of a session share: the clock, the sensors, the reaper and the sink."""

from __future__ import annotations

import time

from gpuwatch.engine.cluster import Cluster, ClusterMeters
from gpuwatch.engine.reaping import Reaper
from gpuwatch.records.events import Level, Logged, Sink
from gpuwatch.records.readings import GpuReport
from gpuwatch.sensors.gpus import GpuPoller
from gpuwatch.sensors.machine import MachineMeter
from gpuwatch.sensors.processes import HostMeter
from gpuwatch.sensors.threads import ThreadWatcher


class Rig:
    def __init__(self, emit: Sink, reaper: Reaper, cluster: Cluster | None = None) -> None:
        self.origin_ns = time.monotonic_ns()
        self.emit = emit
        self.reaper = reaper
        self._warned: set[tuple[int, str]] = set()
        self.machine = MachineMeter()
        self.cluster = cluster
        remote = ClusterMeters(cluster, self.origin_ns) if cluster else None
        self.hosts = remote or HostMeter()
        self.threads = remote or ThreadWatcher()
        self.gpu_poller = GpuPoller()
        self.gpu_poller.start()
        self.machine.read()

    def now_ns(self) -> int:
        return time.monotonic_ns() - self.origin_ns

    def elapsed_s(self) -> float:
        return self.now_ns() / 1e9

    def gpus(self) -> GpuReport:
        return self.gpu_poller.latest() or GpuReport()

    def log(self, level: Level, text: str, source: str = "gpuwatch") -> None:
        self.emit(Logged(elapsed_s=self.elapsed_s(), source=source, level=level, text=text))

    def warn_once(self, series: int, text: str) -> None:
        if (series, text) not in self._warned:
            self._warned.add((series, text))
            self.log("warning", text)

    def close(self) -> None:
        self.gpu_poller.close()
        self.hosts.close()
        self.threads.close()
        if self.cluster:
            self.cluster.close()
