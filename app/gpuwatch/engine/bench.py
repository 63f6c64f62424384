"""One series while it runs: its crew, its meter, and the events that they give rise to."""

from __future__ import annotations

import asyncio
from pathlib import Path

from gpuwatch.engine.crew import Crew
from gpuwatch.engine.curve import Curve
from gpuwatch.engine.meter import Meter
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.rows import RowBook
from gpuwatch.engine.worker import WorkerHandle
from gpuwatch.records.events import Roster, Second, SeriesChanged, WorkerStatus
from gpuwatch.records.readings import NodeReading
from gpuwatch.sensors.gpus import first_visible

_SETTLED_S = 3.0
_CLOSING_POLL_S = 0.02
# A process in an uninterruptible call cannot be killed, and must not keep gpuwatch from ending.
_CLOSING_LIMIT_NS = 2_000_000_000


class Bench:
    def __init__(self, curve: Curve, rig: Rig, max_p99_ms: float | None) -> None:
        self.curve = curve
        self.crew = Crew(curve, rig)
        self.meter = Meter(self.crew, rig)
        self.last_step_ns = rig.now_ns()
        self._rig = rig
        self._max_p99_ms = max_p99_ms
        self._rows = RowBook(rig, fixed_rate=curve.fixed_rate)
        self._second_from_ns = rig.now_ns()
        self._count = 0
        self._roster: tuple[WorkerStatus, ...] | None = None
        self._settings: tuple[object, ...] = (None, None)

    def resize(self, count: int) -> None:
        if count != self._count:
            self.meter.end_visit()
            self._rows.restart_splits()
        self._count = count
        self.crew.resize(count)
        self.publish_roster()

    def set_paused(self, paused: bool) -> None:
        self.meter.end_visit()
        self.crew.set_paused(paused)
        self.publish_series()

    def trace(self, worker: WorkerHandle, path: Path) -> None:
        assert worker.host
        self.meter.end_visit()
        worker.trace_path, worker.traced_since_ns = path, self._rig.now_ns()
        worker.host.send("trace", worker=worker.number, path=str(path))
        self.publish_roster()

    @property
    def is_calm(self) -> bool:
        """Whether one tick a second will do, which takes a third of the CPU."""
        return self.meter.measured_s >= _SETTLED_S and self.crew.is_calm

    def tick(self) -> None:
        crew, read_ns = self.crew, self._rig.now_ns()
        crew.tick()
        self.meter.tick(read_ns)
        self._rows.collect(crew.workers, crew.failures, read_ns)
        if any(worker.fresh for worker in crew.workers):
            self.last_step_ns = read_ns
        if crew.failures or (self.curve.device, self.curve.facts.get("gil")) != self._settings:
            self.publish_series()
        crew.failures.clear()
        for worker in crew.drop_departed():
            if worker.tid:
                self._rig.threads.forget(worker.tid)
        self.publish_roster()

    def publish_roster(self) -> None:
        self.crew.update_states()
        roster = tuple(worker.status() for worker in self.crew.workers)
        if roster != self._roster:
            self._roster = roster
            elapsed_s = self._rig.elapsed_s()
            self._rig.emit(Roster(elapsed_s=elapsed_s, series=self.curve.number, workers=roster))

    def publish_series(self) -> None:
        if self.curve.device is None:
            return
        self._settings = (self.curve.device, self.curve.facts.get("gil"))
        for curve in (self.curve, self.curve.twin):  # each tells what the other's points cost
            series = curve.series(self._max_p99_ms) if curve and curve.device else None
            if curve and series and series != curve.published:
                curve.published = series
                self._rig.emit(SeriesChanged(elapsed_s=self._rig.elapsed_s(), series=series))

    def close_second(self) -> None:
        """Call right after a tick."""
        rig, recipe, gpus = self._rig, self.curve.recipe, self._rig.gpus()
        from_ns, self._second_from_ns = self._second_from_ns, rig.now_ns()
        rows, steps = self._rows.close_second(
            self.crew.workers, gpus, threads=recipe.mode == "thread"
        )
        self.crew.fleet.log_output()
        self.meter.show_visit()
        self.publish_series()
        if self.crew.background:
            rig.emit(self.crew.background.close_second())
        nodes = tuple(
            NodeReading(node.name, node.latest.machine, node.latest.gpus)
            for node in dict.fromkeys(w.node for w in self.crew.workers if w.node and not w.ended)
        )
        first = first_visible(gpus.gpus) if recipe.devices == ("auto",) and not nodes else None
        shown = nodes[0].name if nodes else None
        cards = (row.gpu for row in rows if row.gpu is not None and row.node == shown)
        rig.emit(
            Second(
                elapsed_s=self._second_from_ns / 1e9,
                seconds=(self._second_from_ns - from_ns) / 1e9,
                series=self.curve.number,
                workers=self._count,
                # Each row is written out with its series' settings, so those must be known.
                rows=rows if self.curve.published else (),
                machine=nodes[0].machine if nodes else rig.machine.read(),
                gpus=nodes[0].gpus if nodes else gpus,
                nodes=nodes,
                gpu=next(cards, first.index if first else None),
                steps=steps,
            )
        )

    async def close(self) -> None:
        """End the workers and their hosts, and record their last steps."""
        self.meter.end_visit()
        crew = self.crew
        crew.dismiss(crew.workers)
        crew.fleet.quit()
        if background := crew.background:
            background.quit()
        limit_ns = self._rig.now_ns() + _CLOSING_LIMIT_NS
        self.tick()
        while (
            crew.fleet.hosts or (background and background.own_pid)
        ) and self._rig.now_ns() < limit_ns:
            await asyncio.sleep(_CLOSING_POLL_S)
            self.tick()
        crew.fleet.abandon()
        self.tick()
        self.close_second()
        if background:
            background.close()
        crew.fleet.close()
