"""The answer, as `--json` prints it and `gpuwatch.sweep` returns it. None means unknown."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

PointStatus = Literal["ok", "noisy", "overload", "failed"]
LimitKind = Literal[
    "gil", "cpu", "memory", "lock", "gpu", "throttle", "communication", "none", "unknown"
]

SETTING_NAMES = (
    "workload", "params", "mode", "device", "load", "python",
    "intra_op", "share_weights", "start_method", "background",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Point:
    """A series at one worker count, measured after warm-up."""

    workers: int
    status: PointStatus = "ok"
    steps: int | None = None
    seconds: float | None = None
    steps_per_s: float | None = None
    items_per_s: float | None = None
    items_per_s_low: float | None = None
    items_per_s_high: float | None = None
    mean_ms: float | None = None
    p50_ms: float | None = None
    p90_ms: float | None = None
    p99_ms: float | None = None
    max_ms: float | None = None
    speedup: float | None = None
    efficiency: float | None = None
    errors: int | None = None
    cpu_pct: float | None = None
    memory_mib: float | None = None
    gpu_util_pct: float | None = None
    gpu_mem_mib: float | None = None
    gpu_power_w: float | None = None
    joules_per_step: float | None = None
    error: str | None = None
    visits: int | None = None
    starved: int | None = None  # the most workers that were stuck at once while others went on
    sampled: bool | None = None  # latencies come from a sample of the steps
    round_ms: float | None = None
    empty_round_ms: float | None = None
    # The mean time of each `worker.phase` in a step.
    phases_ms: Mapping[str, float] | None = field(default=None, hash=False)
    memory_per_worker_mib: float | None = None  # added by each worker beyond the smallest count
    gpu_mem_per_worker_mib: float | None = None
    peak_memory_mib: float | None = None
    peak_gpu_mem_mib: float | None = None
    throttled: bool | None = None  # the card's clock was cut
    foreign_gpu_processes: int | None = None  # the most other programs on the card at once
    foreign_cores: float | None = None  # taken by other programs
    crowded: bool | None = None  # they took enough to be in the workers' way
    background_steps_per_s: float | None = None
    background_items_per_s: float | None = None
    p50_without_background_ms: float | None = None
    p99_without_background_ms: float | None = None
    communication_pct: float | None = None  # of the ranks' time
    straggler_rank: int | None = None
    predicted_ms: float | None = None
    # Where the workers' time went, in shares that sum to 1.
    time_split: Mapping[str, float] | None = field(default=None, hash=False)


@dataclass(frozen=True, kw_only=True)
class Usl:
    """The Universal Scalability Law's λ (items a second), σ and κ."""

    rate: float
    contention: float
    coherency: float


@dataclass(frozen=True, kw_only=True)
class Limit:
    """Why a series stops scaling."""

    kind: LimitKind
    evidence: str
    advice: str


@dataclass(frozen=True, kw_only=True)
class Series:
    """One line in the plot: its settings, its points in rising count, and its answer."""

    series: int
    workload: str | None = None
    params: Mapping[str, Any] | None = None
    mode: str | None = None
    device: str | None = None
    load: str | None = None
    python: str | None = None
    intra_op: int | None = None
    share_weights: bool | None = None
    start_method: str | None = None
    background: str | None = None
    gil: bool | None = None
    unit: str | None = None
    compile_s: float | None = None  # the longest that a worker spent compiling
    points: tuple[Point, ...] = ()
    usl: Usl | None = None
    best_workers: int | None = None
    limit: Limit | None = None


@dataclass(frozen=True, kw_only=True)
class Result:
    """Everything that a sweep found."""

    format: int = 1
    session: str | None = None
    environment: Mapping[str, Any] = field(default_factory=dict)
    series: tuple[Series, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The result as plain dicts and lists, equal to what `--json` prints."""
        text = json.dumps(asdict(self))
        # A parameter's default may be infinite, which JSON cannot say.
        plain: dict[str, Any] = json.loads(text, parse_constant=lambda _: None)
        return plain
