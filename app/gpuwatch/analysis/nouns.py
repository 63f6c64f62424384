"""What a series' workers are called in a sentence."""

from __future__ import annotations

from gpuwatch.figures import counted
from gpuwatch.records.results import Series


def workers_of(series: Series, count: int) -> str:
    """By their kind: 4 threads. The mode of someone else's table may be any word."""
    return counted(count, series.mode if series.mode in ("thread", "process", "rank") else "worker")


def worker_noun(series: Series) -> str:
    """Where their kind is beside the point. A group's members are still never called workers."""
    return "rank" if series.mode == "rank" else "worker"
