"""The engine: keeps one series running at a time, and beats the clock for it."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

from gpuwatch.engine.bench import Bench
from gpuwatch.engine.curve import Curve
from gpuwatch.engine.request import Recipe
from gpuwatch.engine.rig import Rig
from gpuwatch.records.events import Asked, EnvironmentRead
from gpuwatch.sensors.environment import describe_environment

_TICK_S = 0.25
_EAGER_TICK_S = 0.1


class Engine:
    """Commands change what is asked for at once. `run` then brings the workers into line."""

    def __init__(self, rig: Rig, recipe: Recipe, workers: int, max_p99_ms: float | None) -> None:
        self.rig = rig
        self.max_p99_ms = max_p99_ms
        self.curves: list[Curve] = []
        self.curve = self.new_curve(recipe)
        self.workers = workers
        self.paused = False
        self.eager = False  # a sweep's visits are short, and want a finer clock
        self._bench: Bench | None = None
        self.stopping = False
        self._environment_read = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._woken = asyncio.Event()
        self._ticked = asyncio.Event()

    @property
    def bench(self) -> Bench | None:
        """The running series, unless it is about to give way to another."""
        return self._bench if self._bench and self._bench.curve is self.curve else None

    @property
    def asked(self) -> Asked:
        return Asked(
            elapsed_s=self.rig.elapsed_s(),
            series=self.curve.number,
            workload=self.curve.recipe.target.label,
            mode=self.curve.recipe.mode,
            workers=self.workers,
            paused=self.paused,
            background=background.label if (background := self.curve.recipe.background) else None,
        )

    def new_curve(self, recipe: Recipe) -> Curve:
        curve, alone = Curve(len(self.curves) + 1, recipe), replace(recipe, background=None)
        for other in self.curves:
            if other.recipe != recipe and replace(other.recipe, background=None) == alone:
                curve.twin = other
        if curve.twin:
            curve.twin.twin = curve.twin.twin or curve
        self.curves.append(curve)
        return curve

    def ask(
        self, *, curve: Curve | None = None, workers: int | None = None, paused: bool | None = None
    ) -> None:
        self.curve = curve or self.curve
        self.workers = self.workers if workers is None else workers
        self.paused = self.paused if paused is None else paused
        self.rig.emit(self.asked)
        self._woken.set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run something beside the clock. It ends with the engine, which its error stops."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.result()

    def stop(self) -> None:
        self.stopping = True
        self._woken.set()

    async def next_tick(self) -> Bench:
        """Wait until the series asked for has been brought up to date."""
        while True:
            await self._ticked.wait()
            if self.bench and not self._woken.is_set():
                return self.bench

    async def run(self) -> None:
        self.ask()
        next_second_s = 1.0
        try:
            while not self.stopping:
                asked_anew = self._woken.is_set()
                self._woken.clear()
                if self._bench and not self.bench:
                    await self._close_bench()
                    continue
                bench = self._bring_into_line()
                is_due = self.eager or asked_anew or self.rig.elapsed_s() >= next_second_s
                if not is_due and bench.is_calm:
                    await self._rest()
                    continue
                bench.tick()
                if (now_s := self.rig.elapsed_s()) >= next_second_s:
                    next_second_s = math.floor(now_s + 0.5) + 1
                    bench.close_second()
                self._read_environment()
                self._ticked.set()
                self._ticked = asyncio.Event()
                await self._rest()
        finally:
            for task in self._tasks:
                task.cancel()
            await self._close_bench()
            self._read_environment(at_any_rate=True)

    def _bring_into_line(self) -> Bench:
        bench = self._bench = self._bench or Bench(self.curve, self.rig, self.max_p99_ms)
        if self.curve.why_skipped(self.workers) and not self.eager:  # a sweep chooses for itself
            self._move_to_a_size_that_runs()
        if bench.crew.paused != self.paused:
            bench.set_paused(self.paused)
        if len(bench.crew.staying) != self.workers:
            bench.resize(self.workers)
        return bench

    def _move_to_a_size_that_runs(self) -> None:
        curve, count = self.curve, self.workers
        self.rig.log("warning", curve.skipping(count))
        self.ask(workers=curve.next_size(count, -1) or curve.next_size(count, 1) or 0)

    async def _rest(self) -> None:
        tick_s = _EAGER_TICK_S if self.eager else _TICK_S
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(tick_s - self.rig.elapsed_s() % tick_s):
                await self._woken.wait()

    async def _close_bench(self) -> None:
        bench, self._bench = self._bench, None
        if bench:
            await bench.close()

    def _read_environment(self, *, at_any_rate: bool = False) -> None:
        gpus = self.rig.gpu_poller.latest()
        if self._environment_read:
            return
        if (cluster := self.rig.cluster) and (cluster.environment or at_any_rate):
            ours = {"gpuwatch_version": describe_environment(None)["gpuwatch_version"]}
            facts = {f"cluster_{name}": value for name, value in cluster.facts.items()}
            environment = {**(cluster.environment or {}), **ours, **facts}
        elif not cluster and (gpus or at_any_rate):
            environment = describe_environment(gpus)
        else:
            return
        self._environment_read = True
        self.rig.emit(EnvironmentRead(environment=environment))
