"""What a session is doing, in a few words."""

from __future__ import annotations

from collections import Counter

from gpuwatch.records.events import SweepProgress
from gpuwatch.records.snapshot import Snapshot, WorkerView
from gpuwatch.render.lines import Line, Span, clean


def activity(snapshot: Snapshot) -> str:
    states = Counter(worker.state for worker in snapshot.workers)
    if snapshot.asked.paused:
        return "paused"
    if note := next((worker.note for worker in snapshot.workers if worker.note), None):
        return clean(note)
    for state in ("failed", "compiling", "starting", "stalled", "stopping", "warming"):
        if states[state]:
            return state if len(states) == 1 else f"{states[state]} {state}"
    if snapshot.background and snapshot.background.state in ("starting", "warming"):
        return "starting the background job"
    return "measuring" if states else "starting"


def tracing(worker: WorkerView) -> str:
    """Empty unless it is being traced. A stalled worker's age is that of its step."""
    if worker.note != "tracing":
        return ""
    timed = worker.age_s is not None and worker.state in ("running", "warming")
    return f"tracing for {worker.age_s:.0f} s" if timed else "tracing"


def is_timing_layers(snapshot: Snapshot) -> bool:
    return bool(snapshot.layers and snapshot.layers.doing)


def how_to_go_on(snapshot: Snapshot) -> str:
    """For paused workers. Space is refused until the layers have been timed."""
    if is_timing_layers(snapshot):
        return "The layers are being timed. Press l to stop that."
    return "Press space to go on."


def progress_bar(progress: SweepProgress, width: int) -> Line:
    count = f" {progress.done}/{progress.total}" if progress.total else ""
    return (*progress_cells(progress.done, progress.total, width), Span(count))


def progress_cells(done: int, total: int, width: int) -> Line:
    filled = round(width * done / max(1, total))
    return Span("■" * filled, "accent"), Span("·" * (width - filled), "muted")
