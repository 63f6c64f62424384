"""What a cluster's nodes send back. Nodes import this, so it needs the standard library alone."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from gpuwatch.records.evidence import MachineUsage, ThreadUsage
from gpuwatch.records.readings import GpuReport, MachineReading

NO_ROOM = "the cluster has no room"  # a point's error tells this cause by these words


@dataclass(frozen=True)
class RingCopy:
    """The steps that a worker finished since the last copy. Times are on its machine's clock."""

    first: int  # the ordinal of the first step in the columns
    count: int  # more than the columns hold, if the ring overflowed
    columns: dict[int, bytes]
    warm_ns: int
    paused: bool
    next_start_ns: int  # of the step that is running, or 0


@dataclass(frozen=True, kw_only=True)
class HostReport:
    key: int
    pid: int = 0
    messages: list[dict[str, Any]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    ring: RingCopy | None = None
    exit_cause: str | None = None
    cpu_s: float | None = None
    memory_mib: float | None = None
    memory_read_ns: int = 0
    usage: ThreadUsage = field(default_factory=ThreadUsage)
    wait: str | None = None


@dataclass(frozen=True, kw_only=True)
class NodeBatch:
    received_ns: int  # when the request came, which is just before the rings were read
    sent_ns: int
    machine: MachineReading
    usage: MachineUsage
    gpus: GpuReport
    hosts: list[HostReport]
    environment: dict[str, Any] | None = None  # in one of a node's first batches
