"""The cards: a box for each where there is room, and else a row for each."""

from __future__ import annotations

from collections.abc import Sequence

from gpuwatch.figures import UNKNOWN, counted
from gpuwatch.records.readings import GpuReading
from gpuwatch.render import gpu_gauges
from gpuwatch.render.boxes import FRAME_COLUMNS, FRAME_ROWS, beside, box, filled
from gpuwatch.render.columns import Column, known, lay_out
from gpuwatch.render.gauges import (
    LEAST_CHART_ROWS,
    Gauge,
    charts,
    charts_by_row,
    gauge_rows,
    level,
    strip,
    tall_strip,
)
from gpuwatch.render.gpu_gauges import Track, activity_gauges, supply_gauges, trouble
from gpuwatch.render.lines import Line, Span, clean, join

_LEAST_GAUGES, _ALL_GAUGES = 4, 5
LEAST_BOX_HEIGHT = _LEAST_GAUGES + FRAME_ROWS
PLAIN_BOX_HEIGHT = _ALL_GAUGES + FRAME_ROWS
LEAST_BOX_WIDTH = 56
_GAP = 2
_PERCENT_WIDTH, _SUPPLY_WIDTH = 4, 13
_REMEDIES = {
    "stale": "The driver is not answering. Try nvidia-smi.",
    "lost": "See dmesg for an Xid error; it may need a reset.",
}


def gpu_box(track: Track, width: int, height: int) -> list[Line]:
    gpu, inner, rows = track.now, width - FRAME_COLUMNS, height - FRAME_ROWS
    name = f" · {clean(gpu.name)}" if gpu.name else ""
    title = (Span(f"GPU {gpu.index}{name}", "text bold"),)
    body = filled(_body(track, inner, rows), rows)
    return box(title, body, width, headline=_headline(gpu), footer=_footer(track, inner))


def _body(track: Track, width: int, rows: int) -> list[Line]:
    """A figure whose history is not in a chart has it in a strip, in place of its meter."""
    activity, supply = activity_gauges(track), supply_gauges(track)
    groups = [activity[:3], *([each] for each in supply)]
    with_charts = bool(track.past) and rows >= _LEAST_GAUGES + LEAST_CHART_ROWS
    spare = rows - _LEAST_GAUGES - with_charts * LEAST_CHART_ROWS
    shown = _ALL_GAUGES if spare > with_charts else _LEAST_GAUGES
    above_charts = shown + (spare > 2)
    charted = sum(charts_by_row(len(groups), width, rows - above_charts)) if with_charts else 0
    left_width = (width - _GAP - (_SUPPLY_WIDTH - _PERCENT_WIDTH)) // 2
    widths = (left_width, width - _GAP - left_width)
    left = _activity_rows(activity, widths[0], shown, bool(track.past) and not charted)
    as_strips = bool(track.past) and charted < len(groups)
    right = gauge_rows(supply, widths[1], _SUPPLY_WIDTH, as_strips=as_strips)
    top = beside([left, [*right, *_memory_clock(track.now)][:shown]], widths, _GAP)
    if not with_charts:
        return top
    return [*filled(top, above_charts), *charts(groups, width, rows - above_charts)]


def _activity_rows(gauges: Sequence[Gauge], width: int, rows: int, as_strips: bool) -> list[Line]:
    if len(gauges) > 1:
        return gauge_rows(gauges[:rows], width, _PERCENT_WIDTH, as_strips=as_strips)
    # With no GPM, busy time has the room to itself.
    note: Line = (Span("SM and tensor: n/a", "muted"),)
    below = tall_strip(gauges[0], width, rows - 1) if as_strips else [note]
    return [*gauge_rows(gauges, width, _PERCENT_WIDTH, as_strips=False), *below]


def _memory_clock(gpu: GpuReading) -> list[Line]:
    if gpu.mem_clock_mhz is None:
        return []
    text = f"{gpu.mem_clock_mhz:.0f} MHz".rjust(_SUPPLY_WIDTH)
    return [(Span("VRAM   ", "muted"), Span(text))]


def _headline(gpu: GpuReading) -> Line:
    if state := trouble(gpu):
        return (Span("throttled: ", "warn"), *state) if gpu.throttled else state
    if gpu.processes is None:
        return ()
    ours = sum(bool(process.ours) for process in gpu.processes)
    count = counted(len(gpu.processes), "process") if gpu.processes else "no process"
    parts = [(Span(count, "muted"),), (Span(f"{ours} ours", "accent"),) if ours else ()]
    return join(Span(", ", "muted"), parts)


def _footer(track: Track, width: int) -> Line:
    if remedy := _REMEDIES.get(track.now.status):
        return (Span(remedy, "muted"),)
    if not (seconds := gpu_gauges.throttled_seconds(track)):
        return ()
    text = f"throttled {seconds} s: {', '.join(gpu_gauges.past_reasons(track))} "
    room = min(max(width - len(text) - 6, 0), width // 3)
    return Span(text, "warn"), *gpu_gauges.throttle_strip(track, room)


def gpu_table(tracks: Sequence[Track], width: int) -> list[Line]:
    activity, supply = [*map(activity_gauges, tracks)], [*map(supply_gauges, tracks)]
    graph = strip if any(track.past for track in tracks) else level
    names = [(Span(clean(track.now.name or UNKNOWN).removeprefix("NVIDIA ")),) for track in tracks]
    columns = [
        Column("#", [(Span(str(track.now.index), "text bold"),) for track in tracks]),
        Column("name", names, 7, right_aligned=False, shrinks_to=8),
        _column("busy", activity, 0, 0),
        Column("", [graph(each[0], max(6, width // 10)) for each in activity], 3),
        *([_column("SM", activity, 1, 4)] if max(map(len, activity)) > 1 else []),
        *([_column("tensor", activity, 2, 5)] if max(map(len, activity)) > 1 else []),
        _column("memory", supply, 0, 0),
        Column("", [level(each[0], max(6, width // 14)) for each in supply], 8),
        _column("power", supply, 1, 1),
        _column("temp", supply, 2, 2),
        _column("clock", supply, 3, 6),
        Column("state", [*map(_state, tracks)], right_aligned=False, least_width=9, shrinks_to=9),
    ]
    header, rows = lay_out(columns, width - FRAME_COLUMNS)
    return box((Span(counted(len(tracks), "GPU"), "text bold"),), [header, *rows], width)


def _column(title: str, gauges: Sequence[Sequence[Gauge]], at: int, expendability: int) -> Column:
    texts = [each[at].text if at < len(each) else UNKNOWN for each in gauges]
    return Column(title, [*map(known, texts)], expendability)


def _state(track: Track) -> Line:
    if state := trouble(track.now):
        return state
    if reasons := gpu_gauges.past_reasons(track):
        return (Span(f"was {reasons[0]}", "warn"),)
    return (Span("ok", "muted"),)
