"""What the dashboard's keys do. Everything here runs on the engine's loop."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from gpuwatch.analysis.answer import rank_series
from gpuwatch.engine.catalog import find_workload
from gpuwatch.engine.core import Engine
from gpuwatch.engine.describe import describe
from gpuwatch.engine.layers import profile_layers
from gpuwatch.engine.options import MAX_WORKERS, MODES
from gpuwatch.engine.params import RawParams, alternatives
from gpuwatch.engine.request import Recipe, Request, SweepPlan
from gpuwatch.engine.sweeper import Sweeper
from gpuwatch.errors import UsageError
from gpuwatch.records.events import LayersProfiled
from gpuwatch.records.layers import LayerProfile
from gpuwatch.records.workloads import Description


class Controls:
    def __init__(self, engine: Engine, request: Request) -> None:
        self._engine = engine
        self._recipes = request.recipes
        self._sweep: asyncio.Task[None] | None = None
        self._background = request.recipes[0].background
        self._profiling: asyncio.Task[None] | None = None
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
        count = max(fewest, min(count, MAX_WORKERS))
        if engine.curve.why_skipped(count):
            engine.rig.log("warning", engine.curve.skipping(count))
            direction = 1 if count > engine.workers else -1
            count = engine.curve.next_size(count, direction) or engine.workers
        engine.ask(workers=count)

    def add(self, change: int) -> None:
        self.set_count(self._engine.workers + change)

    def toggle_pause(self) -> None:
        if not self._refused_while_profiling():
            self._engine.ask(paused=not self._engine.paused)

    def retry_failed(self) -> None:
        if self._engine.bench:
            self._engine.bench.crew.replace_failed()
            self._engine.bench.publish_roster()

    def next_mode(self) -> None:
        recipe = self._engine.curve.recipe
        modes = [each for each in MODES if (each, recipe.load.kind) != ("rank", "serial")]
        modes = modes[1:] if self._engine.rig.cluster else modes
        self._start(replace(recipe, mode=modes[(modes.index(recipe.mode) + 1) % len(modes)]))

    def toggle_background(self) -> None:
        """With and without it are two series, and going back adds to the earlier one."""
        engine, curve = self._engine, self._engine.curve
        if self._refused_on_a_cluster("A background job"):
            return
        self.stop_sweep()
        job = None if curve.recipe.background else self._background or find_workload("matmul")
        engine.ask(curve=curve.twin or engine.new_curve(replace(curve.recipe, background=job)))

    def trace(self, number: int | None) -> None:
        """Of that worker, or else of the first that is running."""
        bench, log = self._engine.bench, self._engine.rig.log
        workers = bench.crew.staying if bench else []
        chosen = [each for each in workers if each.number == number] or workers
        worker = next((each for each in chosen if each.state == "running"), None)
        if any(each.trace_path for each in workers):
            log("warning", "A trace is being taken already.")
        elif bench is None or worker is None:
            log("warning", "Only a worker that is running can be traced.")
        else:
            try:
                bench.trace(worker, _claim_trace_file())
            except UsageError as error:
                log("warning", str(error))

    def profile_layers(self) -> None:
        """Starts the profile, or stops the one under way."""
        if self._refused_on_a_cluster("The layer profile"):
            return
        if not (self._profiling and self._profiling.cancel()):
            self.stop_sweep()
            self._profiling = self._engine.spawn(self._run_profile())

    async def _run_profile(self) -> None:
        engine, was_paused = self._engine, self._engine.paused

        def show(profile: LayerProfile) -> None:
            engine.rig.emit(LayersProfiled(elapsed_s=engine.rig.elapsed_s(), profile=profile))

        recipe = replace(engine.curve.recipe, mode="thread", background=None)
        engine.ask(paused=True)  # they would take its cores, and it theirs
        try:
            await profile_layers(recipe, engine.rig.reaper, show)
        except UsageError as error:
            engine.rig.log("warning", str(error))
        finally:
            if not engine.stopping:
                engine.ask(paused=was_paused)

    def _refused_while_profiling(self) -> bool:
        if profiling := bool(self._profiling and not self._profiling.done()):
            self._engine.rig.log("warning", "The workers wait for the layer profile. l stops it.")
        return profiling

    def _refused_on_a_cluster(self, what: str) -> bool:
        if self._engine.rig.cluster:
            self._engine.rig.log("warning", f"{what} runs on this machine only, not with --ray.")
        return self._engine.rig.cluster is not None

    async def describe(self, workload: str) -> Description:
        """A cluster's workload is read on this machine too, which may have none of its cards."""
        recipe = replace(self._engine.curve.recipe, target=find_workload(workload))
        if cluster := self._engine.rig.cluster:
            cluster.shipment.on_a_node(recipe.target)
            recipe = replace(recipe, devices=("auto",))
        meter = self._engine.bench.meter if self._engine.bench else None
        with meter.suspended() if meter else contextlib.nullcontext():  # loading takes a core
            return await describe(recipe, self._engine.rig.reaper)

    async def choose(self, workload: str, params: RawParams) -> None:
        """Raises `UsageError` before anything that is running has been touched."""
        recipe = replace(self._engine.curve.recipe, target=find_workload(workload), params=params)
        alternatives(await self.describe(workload), params)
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
        if not (self.stop_sweep() or self._refused_while_profiling()):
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
        recipes = tuple(replace(r, background=engine.curve.recipe.background) for r in recipes)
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


def _claim_trace_file() -> Path:
    stem = f"gpuwatch-{datetime.now():%Y%m%d-%H%M%S}"
    for number in itertools.count(1):
        try:
            path = Path(f"{stem}{f'-{number}' * (number > 1)}-trace.json").absolute()
            path.touch(mode=0o600, exist_ok=False)
        except FileExistsError:
            continue
        except OSError as error:
            raise UsageError(
                f"Cannot write a trace to the current folder: {error.strerror}. "
                "Make it writable, and press t again."
            ) from None
        break
    return path
