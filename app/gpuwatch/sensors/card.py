"""Reads one card: cheap figures every time, and dear or steady ones less often."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

from gpuwatch.records.readings import GpuProcess, GpuReading
from gpuwatch.sensors.gpm import Gpm
from gpuwatch.sensors.gpu_processes import ProcessLister
from gpuwatch.sensors.nvml import MIB, CardLostError, Link, text_from
from gpuwatch.sensors.visible import note_instances

# Power cap, hardware slowdown, software and hardware thermal limits, power brake.
_THROTTLE_BITS = 0x4 | 0x8 | 0x20 | 0x40 | 0x80
_READS_PER_PROCESS_LIST = 4
_READS_PER_SETTING = 20  # these change only when an administrator changes them


class Card:
    def __init__(self, pynvml: Any, index: int) -> None:
        self._nvml = pynvml
        self._index = index
        self._link = Link(pynvml, index)
        self._gpm = Gpm(self._link)
        self._lister = ProcessLister(self._link)
        self._uuid: str | None = None
        self._name: str | None = None
        self._max_clock_mhz: int | None = None
        self._power_limit_mw: int | None = None
        self._mem_clock_mhz: int | None = None
        self._processes: tuple[GpuProcess, ...] | None = None
        self._reads = 0

    def identity(self) -> GpuReading:
        """What is known so far, with no figures and no call to the driver."""
        return GpuReading(self._index, self._uuid or None, self._name or None)

    def read(self) -> GpuReading | None:
        """None while the card is lost."""
        try:
            with self._link.round():
                self._read_constants()
                self._read_what_is_due()
                reading = self._figures()
        except CardLostError:
            self.start_afresh()
            return None
        self._reads += 1
        return reading

    def start_afresh(self) -> None:
        """Have the next read ask for everything, since what was kept is old."""
        self._reads = 0
        self._gpm.start_afresh()

    def _read_constants(self) -> None:
        nvml, link = self._nvml, self._link
        if self._uuid is None:
            self._uuid = link.ask("uuid", lambda card: text_from(nvml.nvmlDeviceGetUUID, card))
        if self._name is None:
            self._name = link.ask("name", lambda card: text_from(nvml.nvmlDeviceGetName, card))
        if self._max_clock_mhz is None:
            self._max_clock_mhz = link.call("nvmlDeviceGetMaxClockInfo", nvml.NVML_CLOCK_SM)

    def _read_what_is_due(self) -> None:
        link, settings_due = self._link, self._reads % _READS_PER_SETTING == 0
        if settings_due or self._power_limit_mw is None:
            self._power_limit_mw = link.call("nvmlDeviceGetEnforcedPowerLimit")
        if settings_due and self._uuid and (instances := link.ask("mig", self._instances)):
            note_instances(self._uuid, instances)
        if self._reads % _READS_PER_PROCESS_LIST == 0:
            self._mem_clock_mhz = link.call("nvmlDeviceGetClockInfo", self._nvml.NVML_CLOCK_MEM)
            self._processes = self._lister.read()

    def _instances(self, card: Any) -> list[str]:
        nvml, uuids = self._nvml, []
        enabled, _ = nvml.nvmlDeviceGetMigMode(card)
        for slot in range(nvml.nvmlDeviceGetMaxMigDeviceCount(card) if enabled else 0):
            with contextlib.suppress(nvml.NVMLError):  # an empty slot, or another container's
                instance = nvml.nvmlDeviceGetMigDeviceHandleByIndex(card, slot)
                uuids.append(text_from(nvml.nvmlDeviceGetUUID, instance))
        return uuids

    def _figures(self) -> GpuReading:
        nvml, link = self._nvml, self._link
        util = link.call("nvmlDeviceGetUtilizationRates")
        memory = self._memory()
        events = link.call_newest(
            "nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"
        )
        temperature = link.call_newest(
            "nvmlDeviceGetTemperatureV", "nvmlDeviceGetTemperature", nvml.NVML_TEMPERATURE_GPU
        )
        activity = self._gpm.read()
        return replace(
            self.identity(),
            util_pct=None if util is None else float(util.gpu),
            mem_mib=None if memory is None else memory.used / MIB,
            mem_total_mib=None if memory is None else memory.total / MIB,
            power_w=_scaled(link.call("nvmlDeviceGetPowerUsage"), 1000),
            power_limit_w=_scaled(self._power_limit_mw, 1000),
            energy_j=_scaled(link.call("nvmlDeviceGetTotalEnergyConsumption"), 1000),
            temp_c=_scaled(temperature),
            clock_mhz=_scaled(link.call("nvmlDeviceGetClockInfo", nvml.NVML_CLOCK_SM)),
            throttled=None if events is None else bool(events & _THROTTLE_BITS),
            clock_events=events,
            max_clock_mhz=_scaled(self._max_clock_mhz),
            mem_clock_mhz=_scaled(self._mem_clock_mhz),
            sm_pct=activity.sm_pct,
            occupancy_pct=activity.occupancy_pct,
            tensor_pct=activity.tensor_pct,
            dram_pct=activity.dram_pct,
            processes=self._processes,
        )

    def _memory(self) -> Any:
        nvml, link = self._nvml, self._link
        memory = link.ask(
            "memory_v2", lambda card: nvml.nvmlDeviceGetMemoryInfo(card, nvml.nvmlMemory_v2)
        )
        # v1 counts the driver's reservation as used, so it never fills in for a passing error.
        if "memory_v2" in link.unsupported:
            memory = link.call("nvmlDeviceGetMemoryInfo")
        return memory if memory is not None and memory.total else None


def _scaled(value: int | None, per_unit: int = 1) -> float | None:
    return None if value is None else value / per_unit
