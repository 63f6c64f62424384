"""What there is to say about one card: its gauges, its state and its throttling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpuwatch.figures import UNKNOWN, percent
from gpuwatch.records.readings import GpuReading
from gpuwatch.records.snapshot import DeviceMoment
from gpuwatch.render.gauges import Gauge, by_cell, in_gib, out_of
from gpuwatch.render.lines import Line, Span

_REASONS = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x20: "heat",
    0x40: "overheating",
    0x80: "power brake",
}
_HOTTEST_C = 100


def throttle_reasons(clock_events: int) -> list[str]:
    return [reason for bit, reason in _REASONS.items() if clock_events & bit]


@dataclass(frozen=True)
class Track:
    """A card now, and at each time before."""

    now: GpuReading
    past: tuple[tuple[float, GpuReading], ...]

    @staticmethod
    def of(gpu: GpuReading, history: Sequence[DeviceMoment]) -> Track:
        past = tuple(
            (moment.elapsed_s - history[-1].elapsed_s, each)
            for moment in history
            for each in moment.gpus.gpus
            if each.index == gpu.index
        )
        return Track(gpu, past)

    def latest(self, read: Callable[[GpuReading], float | None]) -> float | None:
        """For scales, which must hold still while a card gives no figures."""
        values = map(read, (self.now, *(gpu for _, gpu in reversed(self.past))))
        return next((value for value in values if value is not None), None)

    def gauge(
        self,
        label: str,
        ink: str,
        read: Callable[[GpuReading], float | None],
        *,
        text: str | None = None,
        full: float | None = 100,
        unit: str = "%",
    ) -> Gauge:
        past = tuple((when, read(gpu)) for when, gpu in self.past)
        value = read(self.now)
        return Gauge(label, text or percent(value), value, full, ink, past, unit)


def activity_gauges(track: Track) -> list[Gauge]:
    """Busy time, and what GPM gives where the card has it."""
    finer = {
        ("SM", "series0"): lambda gpu: gpu.sm_pct,
        ("tensor", "series3"): lambda gpu: gpu.tensor_pct,
        ("DRAM", "series5"): lambda gpu: gpu.dram_pct,
        ("warps", "muted"): lambda gpu: gpu.occupancy_pct,
    }
    busy = track.gauge("busy", "gpu", lambda gpu: gpu.util_pct)
    if all(track.latest(read) is None for read in finer.values()):
        return [busy]
    return [busy, *(track.gauge(label, ink, read) for (label, ink), read in finer.items())]


def supply_gauges(track: Track) -> list[Gauge]:
    """Memory, power, temperature and clock."""
    now = track.now
    total_gib = in_gib(track.latest(lambda gpu: gpu.mem_total_mib))
    limit_w = track.latest(lambda gpu: gpu.power_limit_w)
    top_mhz = track.latest(lambda gpu: gpu.max_clock_mhz)
    memory = out_of(in_gib(now.mem_mib), total_gib, "GiB", 1)
    power = out_of(now.power_w, limit_w, "W")
    heat = UNKNOWN if now.temp_c is None else f"{now.temp_c:.0f}°C"
    clock = out_of(now.clock_mhz, top_mhz, "MHz")
    gauge = track.gauge
    return [
        gauge("memory", "accent", _memory_gib, text=memory, full=total_gib, unit="GiB"),
        gauge("power", "series1", lambda gpu: gpu.power_w, text=power, full=limit_w, unit="W"),
        gauge("temp", "good", lambda gpu: gpu.temp_c, text=heat, full=_HOTTEST_C, unit="°C"),
        gauge("clock", "series4", lambda gpu: gpu.clock_mhz, text=clock, full=top_mhz, unit="MHz"),
    ]


def _memory_gib(gpu: GpuReading) -> float | None:
    return in_gib(gpu.mem_mib)


def trouble(gpu: GpuReading) -> Line:
    """Empty for a card that is read and runs freely."""
    if gpu.status != "ok":
        ink = "bad bold" if gpu.status == "lost" else "warn bold"
        return (Span(f"{gpu.status} {gpu.age_s:.0f} s", ink),)
    reasons = ", ".join(throttle_reasons(gpu.clock_events or 0))
    return (Span(reasons or "throttled", "warn bold"),) if gpu.throttled else ()


def throttled_seconds(track: Track) -> int:
    return sum(bool(gpu.throttled) for _, gpu in track.past)


def past_reasons(track: Track) -> list[str]:
    events = 0
    for _, gpu in track.past:
        events |= gpu.clock_events or 0
    return throttle_reasons(events)


def throttle_strip(track: Track, width: int) -> Line:
    cells = by_cell(tuple((when, gpu.throttled) for when, gpu in track.past), width)
    return tuple(
        Span("■", "warn") if cell else Span("·" if cell is None else "▪", "frame") for cell in cells
    )
