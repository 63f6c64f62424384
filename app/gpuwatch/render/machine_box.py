"""The CPU, core by core, with the quota and RAM."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gpuwatch.figures import counted, percent
from gpuwatch.records.readings import MachineReading
from gpuwatch.records.snapshot import DeviceMoment
from gpuwatch.render.boxes import FRAME_COLUMNS, FRAME_ROWS, beside, box, filled, shares
from gpuwatch.render.gauges import LEAST_CHART_ROWS, Gauge, charts, gauge_rows, in_gib, out_of
from gpuwatch.render.lines import Line, Span, join
from gpuwatch.render.meters import sparkline

_TOTALS = 2
_LEAST_CORE_WIDTH = 12
_MOST_ROWS_OF_METERS = 4  # beyond which a core gets one cell, unless there is room to spare
_LABEL_WIDTH = 4
_GROUP = 16
_GAP = 2
_FULL_CORE_PCT = 90


def least_height(machine: MachineReading, width: int) -> int:
    inner = width - FRAME_COLUMNS
    rows = _rows_of_meters(machine.cores, inner)
    if rows > _MOST_ROWS_OF_METERS:
        rows = -(-machine.cores // _cells_in_a_row(inner))
    return FRAME_ROWS + _TOTALS + rows


def machine_box(
    machine: MachineReading, history: Sequence[DeviceMoment], width: int, height: int
) -> list[Line]:
    inner, rows = width - FRAME_COLUMNS, height - FRAME_ROWS
    past = [(each.elapsed_s - history[-1].elapsed_s, each.machine) for each in history]
    totals = _totals(machine, past)
    needed = _rows_of_meters(machine.cores, inner)
    if needed > rows - _TOTALS:
        cores = _core_cells(machine.core_pct, inner)
    else:
        spare = rows - _TOTALS - bool(past) * (LEAST_CHART_ROWS + 1)
        rows_used = max(needed, min(spare, -(-machine.cores // 2), _MOST_ROWS_OF_METERS))
        cores = _core_meters(machine, past, inner, rows_used)
    with_charts = bool(past) and rows - _TOTALS - len(cores) > LEAST_CHART_ROWS
    body = [*gauge_rows(totals, inner, 0, as_strips=bool(past) and not with_charts), *cores]
    if with_charts:
        body += [(), *charts([[each] for each in totals], inner, rows - len(body) - 1)]
    quota = machine.quota_cores
    note = "no quota" if quota is None else f"quota {quota:.3g} core{'s' * (quota != 1)}"
    title = (Span(f"CPU · {counted(machine.cores, 'core')}", "text bold"),)
    headline = (Span(note, "muted" if quota is None else "text"),)
    return box(title, filled(body, rows), width, headline=headline)


def _totals(now: MachineReading, past: Sequence[tuple[float, MachineReading]]) -> list[Gauge]:
    def busy_cores(machine: MachineReading) -> float | None:
        return None if machine.cpu_pct is None else machine.cpu_pct / 100

    busy, used, total = busy_cores(now), in_gib(now.ram_used_mib), in_gib(now.ram_total_mib)
    text = out_of(busy, now.cores, "cores", 1).replace(f"/{now.cores}.0 ", f"/{now.cores} ")
    cpu = Gauge("CPU", text, busy, now.cores, "accent", unit="cores")
    ram = Gauge("RAM", out_of(used, total, "GiB", 1), used, total, "series3", unit="GiB")
    return [
        replace(cpu, past=tuple((when, busy_cores(each)) for when, each in past)),
        replace(ram, past=tuple((when, in_gib(each.ram_used_mib)) for when, each in past)),
    ]


def _rows_of_meters(cores: int, width: int) -> int:
    return -(-cores // max(1, (width + _GAP) // (_LEAST_CORE_WIDTH + _GAP)))


def _core_meters(
    now: MachineReading, past: Sequence[tuple[float, MachineReading]], width: int, rows: int
) -> list[Line]:
    def load(machine: MachineReading, core: int) -> float | None:
        return machine.core_pct[core] if core < len(machine.core_pct) else None

    def gauge(core: int, with_past: bool) -> Gauge:
        pct, label = load(now, core), f"c{core}".ljust(len(f"c{now.cores - 1}"))
        earlier = tuple((when, load(each, core)) for when, each in past) if with_past else ()
        return Gauge(label, percent(pct), pct, 100, _ink(pct), earlier)

    columns = [range(now.cores)[at : at + rows] for at in range(0, now.cores, rows)]
    widths = shares(width, len(columns), _GAP)
    as_strips = bool(past) and widths[0] >= 2 * _LEAST_CORE_WIDTH
    blocks = [
        gauge_rows([gauge(core, as_strips) for core in column], each, 4, as_strips=as_strips)
        for column, each in zip(columns, widths, strict=True)
    ]
    return beside(blocks, widths, _GAP)


def _cells_in_a_row(width: int) -> int:
    return max(1, (width - _LABEL_WIDTH + 1) // (_GROUP + 1)) * _GROUP


def _core_cells(core_pct: Sequence[float], width: int) -> list[Line]:
    cells = [sparkline([pct], 1, 100, _ink(pct))[0] for pct in core_pct]
    rows = []
    for first in range(0, len(cells), per_row := _cells_in_a_row(width)):
        groups = [tuple(cells[at : at + _GROUP]) for at in range(first, first + per_row, _GROUP)]
        rows.append((Span(f"{first:>{_LABEL_WIDTH - 1}} ", "muted"), *join(Span(" "), groups)))
    return rows


def _ink(pct: float | None) -> str:
    return "warn" if pct is not None and pct >= _FULL_CORE_PCT else "accent"
