"""What the engine tells the store and the screen. `elapsed_s` counts from the session's start."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from gpuwatch.records.evidence import TimeSplit
from gpuwatch.records.layers import LayerProfile
from gpuwatch.records.readings import GpuReport, MachineReading, NodeReading
from gpuwatch.records.results import Series
from gpuwatch.records.steps import Steps

State = Literal[
    "starting", "compiling", "warming", "running", "stalled", "paused", "stopping", "failed"
]
Level = Literal["output", "info", "warning", "error"]


@dataclass(frozen=True, kw_only=True)
class SessionStarted:
    time: datetime
    command: tuple[str, ...]
    max_p99_ms: float | None = None


@dataclass(frozen=True, kw_only=True)
class EnvironmentRead:
    environment: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Asked:
    """The user or a sweep changed what should run."""

    elapsed_s: float
    series: int
    workload: str
    mode: str
    workers: int
    paused: bool
    background: str | None = None


@dataclass(frozen=True, kw_only=True)
class SeriesChanged:
    """A series' settings became known, or its points and answer moved."""

    elapsed_s: float
    series: Series


@dataclass(frozen=True, kw_only=True)
class WorkerPlaced:
    elapsed_s: float
    series: int
    worker: int
    worker_index: int
    pid: int
    device: str | None
    gpu_uuid: str | None
    why_cpu: str | None
    torch_version: str | None


@dataclass(frozen=True, kw_only=True)
class WorkerStatus:
    worker: int
    state: State
    since_s: float | None = None  # when the stalled step, start-up, compiling or trace began
    cause: str | None = None
    note: str | None = None  # what a long set-up or a trace is doing
    rank: int | None = None
    node: str | None = None


@dataclass(frozen=True, kw_only=True)
class Roster:
    """The workers' states, whenever one changes."""

    elapsed_s: float
    series: int
    workers: tuple[WorkerStatus, ...]


@dataclass(frozen=True, kw_only=True)
class WorkerRow:
    """One worker over one `Second`."""

    worker: int
    state: State
    steps: int
    items: float
    # Steps a second, taken between step ends, so that a slow step does not read 0, 0, 1.
    pace: float | None = None
    mean_ms: float | None = None
    p50_ms: float | None = None
    p99_ms: float | None = None
    max_ms: float | None = None
    errors: int = 0
    cpu_pct: float | None = None
    memory_mib: float | None = None
    gpu: int | None = None
    split: TimeSplit | None = None
    phases_ms: Mapping[str, float] | None = None  # the mean of each in a step
    rank: int | None = None
    node: str | None = None
    # On a cluster, the time that its node's batches covered: 0 while they are late, and then more.
    covered_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class Second:
    """All that was measured over `seconds`: about one, or less at the end of a series."""

    elapsed_s: float
    seconds: float
    series: int
    workers: int
    rows: tuple[WorkerRow, ...]
    machine: MachineReading
    gpus: GpuReport
    gpu: int | None  # the card to show
    # On a cluster, every node in use. `machine` and `gpus` are then the first one's.
    nodes: tuple[NodeReading, ...] = ()
    steps: Mapping[int, Steps] = field(default_factory=dict, compare=False)  # by worker

    def per_s(self, row: WorkerRow, amount: float) -> float | None:
        seconds = self.seconds if row.covered_s is None else row.covered_s
        return amount / seconds if seconds else None

    @property
    def machines(self) -> tuple[NodeReading, ...]:
        """The nodes, or else the one machine, which has no name."""
        return self.nodes or (NodeReading("", self.machine, self.gpus),)


@dataclass(frozen=True, kw_only=True)
class Logged:
    elapsed_s: float
    source: str
    level: Level
    text: str


@dataclass(frozen=True, kw_only=True)
class SweepProgress:
    """`total` is an estimate until `auto` has chosen its counts, and 0 while it is unknown."""

    elapsed_s: float
    running: bool
    done: int = 0
    total: int = 0
    doing: str = ""


@dataclass(frozen=True, kw_only=True)
class Visited:
    """The steps that ended in this span are in the point."""

    elapsed_s: float
    series: int
    workers: int
    from_s: float
    to_s: float


@dataclass(frozen=True, kw_only=True)
class BackgroundRan:
    """The background job over one second."""

    elapsed_s: float
    series: int
    state: State
    cause: str | None = None
    steps_per_s: float | None = None
    items_per_s: float | None = None
    unit: str | None = None


@dataclass(frozen=True, kw_only=True)
class Operator:
    """Its figures are for one step."""

    name: str
    calls: float
    self_ms: float
    share: float  # of all operators' own time
    device_ms: float | None = None
    flops: float | None = None


@dataclass(frozen=True, kw_only=True)
class Traced:
    elapsed_s: float
    series: int
    worker: int
    path: str
    operators: tuple[Operator, ...]  # the dearest first


@dataclass(frozen=True, kw_only=True)
class LayersProfiled:
    elapsed_s: float
    profile: LayerProfile


@dataclass(frozen=True, kw_only=True)
class SessionEnded:
    elapsed_s: float


Event = (
    SessionStarted
    | EnvironmentRead
    | Asked
    | SeriesChanged
    | WorkerPlaced
    | Roster
    | Second
    | Logged
    | SweepProgress
    | Visited
    | BackgroundRan
    | Traced
    | LayersProfiled
    | SessionEnded
)
Sink = Callable[[Event], None]
