"""The lines under the workers' rows: phases, a prediction, and the background job."""

from __future__ import annotations

from statistics import fmean

from gpuwatch.figures import duration, with_unit
from gpuwatch.records.results import Point
from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.fitting import flowed, shortened
from gpuwatch.render.lines import Line, Span, clean, join, width_of
from gpuwatch.render.names import short_workload
from gpuwatch.render.phases import phase_bar, phase_labels
from gpuwatch.render.remarks import background_cost

_STEP = (Span("step", "muted"),)
_BAR_WIDTHS = (24, 12, 0)
_MOST_ROWS_EACH = 2


def crew_notes(snapshot: Snapshot, width: int) -> list[Line]:
    points = snapshot.current.points if snapshot.current else ()
    point = next((each for each in points if each.workers == snapshot.asked.workers), None)
    notes = filter(None, (_background(snapshot, point, width), _prediction(point)))
    rows = [row for note in notes for row in shortened(note, width, _MOST_ROWS_EACH)]
    return [*rows, *_phases(snapshot, width)]


def _phases(snapshot: Snapshot, width: int) -> list[Line]:
    timed = [
        (each.phases_ms, each.mean_ms)
        for each in snapshot.workers
        if each.phases_ms and each.mean_ms and each.state == "running"
    ]
    if not timed:
        return []
    names = dict.fromkeys(name for phases_ms, _ in timed for name in phases_ms)
    means_ms = {name: fmean(phases_ms.get(name, 0.0) for phases_ms, _ in timed) for name in names}
    step_ms = fmean(mean_ms for _, mean_ms in timed)
    labels = phase_labels(means_ms, step_ms)
    layouts = []
    for bar_width in _BAR_WIDTHS:
        lead = join(Span(" "), [_STEP, phase_bar(means_ms, step_ms, bar_width)])
        layouts.append(flowed([lead, *labels], width))
        if len(layouts[-1]) == 1:
            break
    rows = min(layouts, key=len)  # with the longest bar that costs no row
    if len(rows) > _MOST_ROWS_EACH:
        rows[_MOST_ROWS_EACH - 1 :] = [(*rows[_MOST_ROWS_EACH - 1], Span(" …", "muted"))]
    return rows


def _prediction(point: Point | None) -> Line:
    if point is None or point.predicted_ms is None:
        return ()
    return (
        Span("measured ", "muted"),
        Span(duration(point.mean_ms), "text bold"),
        Span("  predicted ", "muted"),
        Span(duration(point.predicted_ms)),
    )


def _background(snapshot: Snapshot, point: Point | None, width: int) -> Line:
    if snapshot.asked.background is None:
        return ()
    job, name = snapshot.background, short_workload(snapshot.asked.background)
    lead = (Span("background ", "muted"), Span(f"{name}  "))
    if job and job.cause:
        remedy = "" if snapshot.replayed else " Press r to try again, or b to go without."
        return (Span(clean(job.cause + remedy), "bad"),)
    if job is None or job.steps_per_s is None:
        return (*lead, Span(job.state if job else "starting", "muted"))
    line = (*lead, Span(with_unit(job.steps_per_s, "steps/s"), "text bold"))
    if cost := background_cost(point) if point else None:
        return (*line, Span(f"  workers' {cost}"))
    hinted = (*line, Span("  b measures without it", "muted"))
    return line if snapshot.replayed or width_of(hinted) > width else hinted
