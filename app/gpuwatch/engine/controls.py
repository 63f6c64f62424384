"""What the dashboard's keys do. Everything here runs on the engine's loop."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from gpuwatch.analysis.answer import rank_series
from gpuwatch.engine.catalog import find_workload
from gpuwatch.engine.core import Engine
from gpuwatch.engine.describe import describe
from gpuwatch.engine.options import MAX_WORKERS, MODES
from gpuwatch.engine.params import RawParams, alternatives
from gpuwatch.engine.request import Recipe, Request, SweepPlan
from gpuwatch.engine.sweeper import Sweeper
from gpuwatch.errors import UsageError


class Controls:
    def __init__(self, engine: Engine, request: Request) -> None:
        self._engine = engine
        self._recipes = request.recipes
        self._sweep: asyncio.Task[None] | None = None
        self._series_from = 0  # the first series of the workload that is chosen

    def set_count(self, count: int) -> None:
        engine = self._engine
        self.stop_sweep()
        workers = engine.bench.crew.staying if engine.bench else []
        in_trouble = bool(workers) and all(each.state in ("failed", "stalled") for each in workers)
        # Leaning on the key should not throw away a loaded model.
        fewest = 0 if in_trouble or not engine.workers else 1
        if count > MAX_WORKERS:
            engine.rig.log("warning", f"The limit is {MAX_WORKERS} workers.")
        engine.ask(workers=max(fewest, min(count, MAX_WORKERS)))

    def add(self, change: int) -> None:
        self.set_count(self._engine.workers + change)

    def double(self) -> None:
        self.set_count(max(1, 2 * self._engine.workers))

    def halve(self) -> None:
        self.set_count(self._engine.workers // 2)

    def toggle_pause(self) -> None:
        self._engine.ask(paused=not self._engine.paused)

    def retry_failed(self) -> None:
        if self._engine.bench:
            self._engine.bench.crew.replace_failed()
            self._engine.bench.publish_roster()

    def next_mode(self) -> None:
        recipe = self._engine.curve.recipe
        self._start(replace(recipe, mode=MODES[(MODES.index(recipe.mode) + 1) % len(MODES)]))

    async def choose(self, workload: str, params: RawParams) -> None:
        """Raises `UsageError` before anything that is running has been touched."""
        recipe = replace(self._engine.curve.recipe, target=find_workload(workload), params=params)
        meter = self._engine.bench.meter if self._engine.bench else None
        self.stop_sweep()
        if meter:  # loading takes a core from the workers
            meter.suspend(True)
        try:
            alternatives(await describe(recipe, self._engine.rig.reaper), params)
        finally:
            if meter:
                meter.suspend(False)
        self._recipes = tuple(
            replace(each, target=recipe.target, params=params) for each in self._recipes
        )
        self._series_from = len(self._engine.curves)
        self._start(recipe)

    def _start(self, recipe: Recipe) -> None:
        self.stop_sweep()
        engine = self._engine
        engine.ask(curve=engine.new_curve(recipe), workers=max(1, engine.workers))

    def toggle_sweep(self) -> None:
        if not self.stop_sweep():
            self._engine.ask(paused=False)
            self._sweep = self._engine.spawn(self._run_sweep())

    def stop_sweep(self) -> bool:
        sweep, self._sweep = self._sweep, None
        return sweep is not None and sweep.cancel()

    async def _run_sweep(self) -> None:
        engine = self._engine
        recipes = self._recipes
        if len({recipe.mode for recipe in recipes}) == 1:  # no modes to compare: `m` chooses
            recipes = tuple(replace(each, mode=engine.curve.recipe.mode) for each in recipes)
        sweeper = Sweeper(engine, recipes, SweepPlan(), engine.curves[self._series_from :])
        try:
            await sweeper.run()
        except UsageError as error:
            engine.rig.log("warning", str(error))
            return
        series = [curve.series(engine.max_p99_ms) for curve in sweeper.curves]
        ranking = rank_series(series, fixed_rate=engine.curve.fixed_rate)
        if ranking.winner:
            winner = engine.curves[ranking.winner.series - 1]
            engine.ask(curve=winner, workers=ranking.winner_workers)
