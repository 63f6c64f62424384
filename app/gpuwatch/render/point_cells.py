"""The table of points as plain cells, for a page or for Markdown, where width is no limit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpuwatch.figures import UNKNOWN, counted, figure, memory, percent, with_unit
from gpuwatch.records.results import Point, Series
from gpuwatch.render.lines import clean
from gpuwatch.render.scaling_charts import throughput_unit, units_differ

Entry = tuple[Series, Point]
Cell = Callable[[Point], str]


@dataclass(frozen=True)
class Cells:
    title: str
    texts: list[str]


def entries_of(all_series: Sequence[Series]) -> list[Entry]:
    return [(series, point) for series in all_series for point in series.points]


def is_best(series: Series, point: Point) -> bool:
    return point.workers == series.best_workers and len(series.points) > 1


def speed_columns(all_series: Sequence[Series]) -> list[Cells]:
    entries, mixed = entries_of(all_series), units_differ(all_series)
    unit = throughput_unit(all_series)
    rates = [
        with_unit(point.items_per_s, f"{clean(series.unit or 'items')}/s")
        if mixed
        else figure(point.items_per_s)
        for series, point in entries
    ]
    cells: dict[str, Cell] = {
        "95% interval": interval,
        "steps/s": lambda p: figure(p.steps_per_s),
        "speed-up": speedup,
        "efficiency": efficiency,
        "p50 ms": lambda p: figure(p.p50_ms),
        "p99 ms": lambda p: figure(p.p99_ms),
        "round ms": lambda p: figure(p.round_ms),
        "empty round ms": lambda p: figure(p.empty_round_ms),
        "background steps/s": lambda p: figure(p.background_steps_per_s),
        "p99 ms alone": lambda p: figure(p.p99_without_background_ms),
        "communication": lambda p: percent(p.communication_pct),
    }
    if unit == "steps/s" and not mixed:
        del cells["steps/s"]
    return [Cells("throughput" if mixed else unit, rates), *known_columns(entries, cells)]


def known_columns(entries: Sequence[Entry], cells: dict[str, Cell]) -> list[Cells]:
    """A column with nothing known in it is left out."""
    columns = (Cells(title, [cell(p) for _, p in entries]) for title, cell in cells.items())
    return [column for column in columns if set(column.texts) - {UNKNOWN}]


USE_CELLS: dict[str, Cell] = {
    "CPU": lambda p: percent(p.cpu_pct),
    "memory": lambda p: memory(p.memory_mib),
    "GPU busy": lambda p: percent(p.gpu_util_pct),
    "GPU memory": lambda p: memory(p.gpu_mem_mib),
}


def remarks(point: Point) -> list[str]:
    """The status, and whatever else a reader should know before trusting the figures."""
    foreign = point.foreign_gpu_processes
    found = (
        f"failed: {' '.join(clean(point.error).split())}" if point.error else point.status,
        f"{point.starved} starved" if point.starved else "",
        "busy machine" if point.crowded else "",
        "sampled" if point.sampled else "",
        "throttled" if point.throttled else "",
        counted(foreign, "other GPU process") if foreign else "",
        "" if point.straggler_rank is None else f"rank {point.straggler_rank} lags",
    )
    return [each for each in found if each]


def interval(point: Point) -> str:
    if point.items_per_s_low is None:
        return UNKNOWN
    return f"{figure(point.items_per_s_low)}–{figure(point.items_per_s_high)}"


def speedup(point: Point) -> str:
    return UNKNOWN if point.speedup is None else f"{point.speedup:.2f}×"


def efficiency(point: Point) -> str:
    return percent(point.efficiency and 100 * point.efficiency)
