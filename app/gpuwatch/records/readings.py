"""What the sensors read. None always means unknown."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

GpuStatus = Literal["ok", "stale", "lost"]


@dataclass(frozen=True)
class GpuProcess:
    pid: int  # as the driver gives it, which in a container may be the outer machine's
    name: str | None = None
    mem_mib: float | None = None
    util_pct: float | None = None
    ours: bool | None = None  # None where the pid is not one that this process can see


@dataclass(frozen=True)
class GpuReading:
    """One card. Unless `status` is "ok", it has an identity and an age but no figures."""

    index: int  # NVML's, which need not be CUDA's
    uuid: str | None = None
    name: str | None = None
    status: GpuStatus = "ok"
    age_s: float = 0.0
    util_pct: float | None = None
    mem_mib: float | None = None
    mem_total_mib: float | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    energy_j: float | None = None  # a counter: only its differences mean anything
    temp_c: float | None = None
    clock_mhz: float | None = None
    throttled: bool | None = None
    clock_events: int | None = None  # NVML's bit mask behind `throttled`
    max_clock_mhz: float | None = None
    mem_clock_mhz: float | None = None
    # From GPM, on Hopper and later.
    sm_pct: float | None = None
    occupancy_pct: float | None = None
    tensor_pct: float | None = None
    dram_pct: float | None = None
    processes: tuple[GpuProcess, ...] | None = None


@dataclass(frozen=True)
class GpuReport:
    gpus: tuple[GpuReading, ...] = ()
    problem: str | None = None  # why there are no readings, with the remedy
    driver: str | None = None


@dataclass(frozen=True)
class MachineReading:
    cores: int  # those that this process may run on
    quota_cores: float | None = None
    cpu_pct: float | None = None  # all programs on those cores; 100 is one core
    core_pct: tuple[float, ...] = ()
    ram_used_mib: float | None = None
    ram_total_mib: float | None = None


@dataclass(frozen=True)
class NodeReading:
    """One machine of a cluster."""

    name: str
    machine: MachineReading
    gpus: GpuReport
