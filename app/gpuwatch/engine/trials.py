"""Runs the step of known length on some devices, through the engine as any workload is."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field

from gpuwatch.analysis.step_timing import Timing, judge_timing
from gpuwatch.engine.core import Engine
from gpuwatch.engine.request import Recipe
from gpuwatch.engine.rig import Rig
from gpuwatch.records import events
from gpuwatch.records.readings import GpuReading
from gpuwatch.sensors.gpus import find_gpu

LEAST_BUSY_PCT = 10
_MOST_STEPS = 80  # so many chances for one of them to be left in peace


@dataclass
class Trial:
    """All that was seen of one device."""

    device: str
    uuid: str | None = None
    failure: str | None = None
    card: GpuReading | None = None  # its latest reading
    peak_busy_pct: float | None = None
    timed_ms: dict[int, float] = field(default_factory=dict)  # by the step's ordinal
    known_ms: dict[int, float] = field(default_factory=dict)

    @property
    def timing(self) -> Timing | None:
        both = self.known_ms.keys() & self.timed_ms.keys()
        return judge_timing([(self.known_ms[step], self.timed_ms[step]) for step in both])

    @property
    def is_over(self) -> bool:
        if self.failure or len(self.timed_ms) >= _MOST_STEPS:
            return True
        shown_at_work = self.peak_busy_pct is None or self.peak_busy_pct >= LEAST_BUSY_PCT
        return shown_at_work and self.timing is not None and self.timing.verdict != "long"


async def run_trials(rig: Rig, recipe: Recipe, patience_s: float) -> list[Trial]:
    """One thread for each of the recipe's devices. A trial may be left unfinished."""
    trials = [Trial(device) for device in recipe.devices]
    by_worker = dict(enumerate(trials, 1))
    engine = Engine(rig, recipe, len(trials), None)

    def take(event: events.Event) -> None:
        if isinstance(event, events.WorkerPlaced):
            by_worker[event.worker].uuid = event.gpu_uuid
        elif isinstance(event, events.Roster):
            for status in event.workers:
                if status.state == "failed":
                    by_worker[status.worker].failure = status.cause or "The worker failed."
        elif isinstance(event, events.Second):
            for worker, trial in by_worker.items():
                _note_second(trial, worker, event)
        if not engine.stopping and all(trial.is_over for trial in trials):
            engine.stop()

    rig.emit = take
    timer = asyncio.get_running_loop().call_later(patience_s, engine.stop)
    try:
        await engine.run()
    finally:
        timer.cancel()
    return trials


def _note_second(trial: Trial, worker: int, second: events.Second) -> None:
    trial.card = find_gpu(second.gpus.gpus, trial.uuid) if trial.uuid else None
    if trial.card and trial.card.util_pct is not None:
        trial.peak_busy_pct = max(trial.card.util_pct, trial.peak_busy_pct or 0.0)
    if steps := second.steps.get(worker):
        columns = (steps.ordinal.tolist(), steps.latency_ns.tolist(), steps.items.tolist())
        for ordinal, timed_ns, previous_ns in zip(*columns, strict=True):
            trial.timed_ms[ordinal] = timed_ns / 1e6
            trial.known_ms[ordinal - 1] = previous_ns / 1e6
