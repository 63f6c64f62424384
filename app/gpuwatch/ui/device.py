"""The card that the workers use, or else the CPU and why there is no card."""

from __future__ import annotations

from gpuwatch.figures import UNKNOWN, figure, memory, percent, with_unit
from gpuwatch.records.readings import GpuReading
from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.lines import Line, Span, clean, join, wrap
from gpuwatch.render.meters import meter
from gpuwatch.ui.panel import Contents, Panel

_LABEL_WIDTH = 7
_VALUE_WIDTH = 14
_LEAST_METER_WIDTH = 4


class DevicePanel(Panel):
    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        gpu, machine = snapshot.gpu, _machine_rows(snapshot, width)
        why = wrap((Span(clean(_why_no_gpu(snapshot)), "muted"),), width)
        why = why if any(why) else []
        node = f" of {clean(snapshot.nodes[0].name)}" if snapshot.nodes else ""
        if gpu is None:
            rows = [*machine[: max(1, height - len(why))], *_gap(machine, why, height), *why]
            return Contents(f"CPU{node}", rows, (Span("no GPU", "muted"),))
        title = f"GPU {gpu.index}{node}" + (f" · {clean(gpu.name)}" if gpu.name else "")
        rows = [*_gpu_rows(gpu, width), *machine]
        rows = [*rows[: max(2, height - len(why))], *_gap(rows, why, height), *why]
        return Contents(title, rows, _gpu_headline(gpu))


def _gap(above: list[Line], below: list[Line], height: int) -> list[Line]:
    return [()] * (len(above) + len(below) < height)


def _why_no_gpu(snapshot: Snapshot) -> str:
    if snapshot.why_cpu:
        return f"Running on the CPU: {snapshot.why_cpu}."
    if snapshot.gpu:
        return ""
    if snapshot.gpus.problem:
        return snapshot.gpus.problem
    device = snapshot.current.device if snapshot.current else None
    if not snapshot.gpus.gpus or device is None:
        return ""
    if device.startswith("cuda"):
        return "The driver does not list the workers' card, so it has no readings."
    return f"The workers run on {device}: --device or CUDA_VISIBLE_DEVICES rules out the GPUs."


def _gpu_headline(gpu: GpuReading) -> Line:
    if gpu.status != "ok":
        ink = "bad bold" if gpu.status == "lost" else "warn bold"
        return (Span(f"{gpu.status} {gpu.age_s:.0f} s", ink),)
    return (Span("throttled", "warn bold"),) if gpu.throttled else ()


def _gpu_rows(gpu: GpuReading, width: int) -> list[Line]:
    power = _of(gpu.power_w, gpu.power_limit_w, "W")
    details = [
        (Span(UNKNOWN if gpu.temp_c is None else f"{gpu.temp_c:.0f}°C"),),
        () if gpu.clock_mhz is None else (Span(f"{gpu.clock_mhz:.0f} MHz", "muted"),),
    ]
    return [
        _row("busy", percent(gpu.util_pct), _share(gpu.util_pct, 100), width, "gpu"),
        _memory_row("memory", gpu.mem_mib, gpu.mem_total_mib, width, "gpu"),
        _row("power", power, _share(gpu.power_w, gpu.power_limit_w), width, "gpu"),
        (Span("temp".ljust(_LABEL_WIDTH), "muted"), *join(Span("  "), details)),
    ]


def _machine_rows(snapshot: Snapshot, width: int) -> list[Line]:
    machine, now = snapshot.machine, snapshot.now
    if machine is None:
        return []
    used = machine.cpu_pct and machine.cpu_pct / 100
    cores = UNKNOWN if used is None else f"{used:.1f} of {machine.cores} cores"
    rows = [
        _row("CPU", cores, _share(used, machine.cores), width, "accent"),
        _memory_row("RAM", machine.ram_used_mib, machine.ram_total_mib, width, "accent"),
    ]
    if now and now.hosts_cpu_pct is not None:
        ours = f"{percent(now.hosts_cpu_pct)} · {memory(now.hosts_memory_mib)}"
        rows.append((Span("ours".ljust(_LABEL_WIDTH), "muted"), Span(ours)))
    if machine.quota_cores is not None:
        quota = with_unit(machine.quota_cores, "cores")
        rows.append((Span("quota".ljust(_LABEL_WIDTH), "muted"), Span(quota)))
    return rows


def _memory_row(
    label: str, used_mib: float | None, total_mib: float | None, width: int, ink: str
) -> Line:
    text = memory(used_mib)
    if used_mib is not None and total_mib:
        text = f"{used_mib / 1024:.1f} of {total_mib / 1024:.{0 if total_mib > 10_000 else 1}f} GiB"
    return _row(label, text, _share(used_mib, total_mib), width, ink)


def _of(value: float | None, most: float | None, unit: str) -> str:
    if value is None or most is None:
        return with_unit(value, unit)
    return f"{figure(value)} of {most:.0f} {unit}"


def _share(value: float | None, whole: float | None) -> float | None:
    return None if value is None or not whole else value / whole


def _row(label: str, value: str, share: float | None, width: int, ink: str) -> Line:
    lead, padded = Span(label.ljust(_LABEL_WIDTH), "muted"), f"{value:<{_VALUE_WIDTH}} "
    meter_width = width - _LABEL_WIDTH - len(padded)
    if meter_width < _LEAST_METER_WIDTH:
        return lead, Span(value)
    return lead, Span(padded), *meter(share, meter_width, ink)
