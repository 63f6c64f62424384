"""All that the screen shows at one moment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuwatch.records.events import Asked, BackgroundRan, Logged, State, SweepProgress, Traced
from gpuwatch.records.evidence import TimeSplit
from gpuwatch.records.layers import LayerProfile
from gpuwatch.records.readings import GpuReading, GpuReport, MachineReading, NodeReading
from gpuwatch.records.results import Series

HISTORY_S = 60


@dataclass(frozen=True, kw_only=True)
class WorkerView:
    worker: int
    state: State
    age_s: float | None = None  # of the stalled step, the start-up, the compiling or the trace
    cause: str | None = None
    steps_per_s: float | None = None
    p50_ms: float | None = None
    p99_ms: float | None = None
    cpu_pct: float | None = None
    history_ms: tuple[float | None, ...] = ()  # p50 in each of the latest seconds
    split: TimeSplit | None = None
    note: str | None = None
    rank: int | None = None
    node: str | None = None
    straggler: bool = False
    mean_ms: float | None = None
    phases_ms: Mapping[str, float] | None = None


@dataclass(frozen=True, kw_only=True)
class Moment:
    """One second, over all workers."""

    elapsed_s: float
    series: int
    steps_per_s: float | None = None
    items_per_s: float | None = None
    p50_ms: float | None = None
    p99_ms: float | None = None
    gpu_util_pct: float | None = None
    cpu_pct: float | None = None  # of the whole machine; 100 is one core
    hosts_cpu_pct: float | None = None
    hosts_memory_mib: float | None = None


@dataclass(frozen=True)
class DeviceMoment:
    elapsed_s: float
    machine: MachineReading
    gpus: GpuReport
    nodes: tuple[NodeReading, ...] = ()


@dataclass(frozen=True)
class Mark:
    elapsed_s: float
    label: str


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    asked: Asked
    elapsed_s: float = 0.0
    max_p99_ms: float | None = None
    series: tuple[Series, ...] = ()
    workers: tuple[WorkerView, ...] = ()
    history: tuple[Moment, ...] = ()
    marks: tuple[Mark, ...] = ()
    machine: MachineReading | None = None
    gpus: GpuReport = field(default_factory=GpuReport)
    gpu: GpuReading | None = None
    device_history: tuple[DeviceMoment, ...] = ()  # the latest seconds, whatever series ran
    why_cpu: str | None = None
    sweep: SweepProgress | None = None
    background: BackgroundRan | None = None
    trace: Traced | None = None  # the latest
    layers: LayerProfile | None = None
    log: tuple[Logged, ...] = ()  # the latest lines, one each
    log_total: int = 0
    problems: tuple[Logged, ...] = ()  # the latest warnings and errors, whole
    problems_total: int = 0
    replayed: bool = False  # so no key changes what runs

    def problems_since(self, total_before: int) -> tuple[Logged, ...]:
        new = self.problems_total - total_before
        return self.problems[-new:] if new else ()

    @property
    def nodes(self) -> tuple[NodeReading, ...]:
        """On a cluster. `machine` and `gpus` are then the first one's."""
        return self.device_history[-1].nodes if self.device_history else ()

    @property
    def current(self) -> Series | None:
        return next((each for each in self.series if each.series == self.asked.series), None)

    @property
    def now(self) -> Moment | None:
        latest = self.history[-1] if self.history else None
        return latest if latest and latest.series == self.asked.series else None
