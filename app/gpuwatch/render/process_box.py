"""The processes on every card."""

from __future__ import annotations

from collections.abc import Sequence

from gpuwatch.figures import UNKNOWN, memory, percent
from gpuwatch.records.readings import GpuProcess, GpuReading
from gpuwatch.render.boxes import FRAME_COLUMNS, FRAME_ROWS, box, filled
from gpuwatch.render.columns import Column, known, lay_out
from gpuwatch.render.lines import Line, Span, clean, wrap
from gpuwatch.render.meters import meter

_METER_WIDTH = 8
_OWNERS = {True: Span("● ours", "accent bold"), False: Span("other", "muted")}
_UNKNOWN_OWNER = Span(UNKNOWN, "muted")


def listed(gpus: Sequence[GpuReading]) -> list[tuple[GpuReading, GpuProcess]]:
    """Card by card, the largest first."""
    return [
        (gpu, process)
        for gpu in gpus
        for process in sorted(gpu.processes or (), key=lambda p: (-(p.mem_mib or 0), p.pid))
    ]


def process_box(gpus: Sequence[GpuReading], width: int, least_height: int) -> list[Line]:
    inner, rows = width - FRAME_COLUMNS, least_height - FRAME_ROWS
    entries = listed(gpus)
    unread = [str(gpu.index) for gpu in gpus if gpu.processes is None]
    title = (Span("Processes", "text bold"),)
    if not entries:
        text = "No process is using a GPU."
        if unread:
            text = f"The driver gives no list of processes for GPU {', '.join(unread)}."
        return box(title, filled(wrap((Span(text, "muted"),), inner), rows), width)
    header, lines = lay_out(_columns(entries), inner)
    # The cells explain themselves, so the header gives way if that lets all of them show.
    body = lines if len(lines) == rows else [header, *lines]
    notes = [f"no list for GPU {', '.join(unread)}"] * bool(unread)
    if any(process.ours is None and process.name is None for _, process in entries):
        notes.append("some PIDs name nothing here")
    footer = (Span(" · ".join(notes), "muted"),)
    headline = (Span(str(len(entries)), "muted"),)
    return box(title, filled(body, rows), width, headline=headline, footer=footer)


def _share_of_card(gpu: GpuReading, process: GpuProcess) -> Line:
    share = process.mem_mib / gpu.mem_total_mib if process.mem_mib and gpu.mem_total_mib else None
    return meter(share, _METER_WIDTH, "accent")


def _columns(entries: Sequence[tuple[GpuReading, GpuProcess]]) -> list[Column]:
    processes = [process for _, process in entries]

    def cells(texts: Sequence[str]) -> list[Line]:
        return [
            known(text, "accent" if each.ours else "text")
            for text, each in zip(texts, processes, strict=True)
        ]

    names = cells([clean(each.name or UNKNOWN) for each in processes])
    owners = [(_UNKNOWN_OWNER if each.ours is None else _OWNERS[each.ours],) for each in processes]
    return [
        Column("on", cells([f"GPU {gpu.index}" for gpu, _ in entries]), right_aligned=False),
        Column("PID", cells([str(each.pid) for each in processes])),
        Column("program", names, right_aligned=False, shrinks_to=3),
        Column("whose", owners, right_aligned=False),
        Column("memory", cells([memory(each.mem_mib) for each in processes])),
        Column("", [_share_of_card(*entry) for entry in entries], 2),
        Column("busy", cells([percent(each.util_pct) for each in processes]), 1),
    ]
