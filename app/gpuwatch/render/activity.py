"""What a session is doing, in a few words."""

from __future__ import annotations

from collections import Counter

from gpuwatch.records.events import SweepProgress
from gpuwatch.records.snapshot import Snapshot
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


def progress_bar(progress: SweepProgress, width: int) -> Line:
    filled = round(width * progress.done / max(1, progress.total))
    return (
        Span("■" * filled, "accent"),
        Span("·" * (width - filled), "muted"),
        Span(f" {progress.done}/{progress.total}" if progress.total else ""),
    )
