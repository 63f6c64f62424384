"""Wires an engine to its files and its board, on a thread of its own.

The thread keeps a blocked terminal from stalling the measurement, and lets a notebook, which has
an event loop already, run a sweep.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import resource
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from gpuwatch.engine import describe as describing
from gpuwatch.engine.board import Board
from gpuwatch.engine.cluster import Cluster
from gpuwatch.engine.controls import Controls
from gpuwatch.engine.core import Engine
from gpuwatch.engine.options import MAX_WORKERS
from gpuwatch.engine.params import RawParams
from gpuwatch.engine.reaping import Reaper
from gpuwatch.engine.request import Recipe, Request, SweepPlan
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.sweeper import Sweeper
from gpuwatch.errors import UsageError
from gpuwatch.records import events
from gpuwatch.records.results import Result, Series
from gpuwatch.records.snapshot import Snapshot
from gpuwatch.records.workloads import Description
from gpuwatch.store.dashboard_export import export_csvs
from gpuwatch.store.files import RunFiles
from gpuwatch.store.recorder import Recorder

_WANTED_DESCRIPTORS = 8192


class Session:
    """Runs from construction until `close`. With a plan it sweeps, and then stops by itself."""

    def __init__(
        self,
        request: Request,
        files: RunFiles,
        *,
        workers: int = 1,
        plan: SweepPlan | None = None,
        command: Sequence[str] = (),
        reaper: Reaper | None = None,
    ) -> None:
        self.files = files
        self.exports: list[Path] = []
        self.on_change: Callable[[], None] = lambda: None  # called on the engine's thread
        self.stopped = threading.Event()
        self._error: BaseException | None = None
        self._environment: dict[str, Any] = {}
        self._counts_on_their_way: deque[int] = deque()
        self._change_pending = False
        self._sweeper: Sweeper | None = None
        _allow_many_descriptors()
        self.reaper = reaper or Reaper()
        cluster = self._connect(request)
        self._loop = asyncio.new_event_loop()
        self._rig = Rig(self._emit, self.reaper, cluster)
        self._engine = Engine(self._rig, request.recipes[0], workers, request.max_p99_ms)
        self._controls = Controls(self._engine, request)
        self._board = Board(self._engine.asked)
        self._recorder = Recorder(files, partial(self._call, self._rig.log, "warning"))
        self.cut_short = self._recorder.cut_short  # files that lack the end of the run
        started = events.SessionStarted(
            time=datetime.now(UTC), command=tuple(command), max_p99_ms=request.max_p99_ms
        )
        self._emit(started)
        if files.warning:
            self._rig.log("warning", files.warning)
        recipes = request.recipes
        if plan and recipes[0].share_weights and not any(r.shares_weights for r in recipes):
            self._rig.log("warning", "--share-weights is for processes. Add --mode process.")
        if plan and all(r.start_method == "preload" and r.mode != "process" for r in recipes):
            self._rig.log("warning", "--start-method preload is for processes. Add --mode process.")
        self._snapshot = self._board.snapshot()
        threading.Thread(target=self._run, args=(request, plan), name="engine", daemon=True).start()

    def _connect(self, request: Request) -> Cluster | None:
        if request.cluster is None:
            return None
        try:
            return Cluster(request.cluster, request.recipes[0], self.reaper)
        except BaseException:
            self.files.discard()
            self.reaper.close()
            raise

    def snapshot(self) -> Snapshot:
        """Never waits for the engine, whose tick is long when there are many workers."""
        counts, snapshot = tuple(self._counts_on_their_way), self._snapshot
        if counts and snapshot.asked.mode != "rank":  # a group may have to skip that size
            return replace(snapshot, asked=replace(snapshot.asked, workers=counts[-1]))
        return snapshot

    @property
    def recording(self) -> bool:
        return self._recorder.recording

    @property
    def stopping(self) -> bool:
        return self._engine.stopping or self.stopped.is_set()

    @property
    def refused(self) -> bool:
        return isinstance(self._error, UsageError)

    @property
    def recipe(self) -> Recipe:
        return self._engine.curve.recipe

    @property
    def workloads_run(self) -> list[str]:
        return [curve.recipe.target.label for curve in self._engine.curves]

    def unmeasured(self) -> list[Series]:
        """After `close`: the series that the plan did not reach."""
        return self._sweeper.unmeasured() if self._sweeper else []

    def command(self, action: Callable[[Controls], object]) -> None:
        self._call(action, self._controls)

    def change_count(self, change: Callable[[int], int]) -> None:
        """The snapshot has the new count at once, and the engine's own word when it comes."""

        def carry_out() -> None:
            self._controls.set_count(change(self._engine.workers))
            self._snapshot = self._board.snapshot()
            self._counts_on_their_way.popleft()

        expected = change(self.snapshot().asked.workers)
        self._counts_on_their_way.append(max(1, min(expected, MAX_WORKERS)))
        self.on_change()
        self._call(carry_out)

    def choose(self, workload: str, params: RawParams) -> concurrent.futures.Future[None]:
        return asyncio.run_coroutine_threadsafe(self._controls.choose(workload, params), self._loop)

    def describe(self, workload: str) -> concurrent.futures.Future[Description]:
        return asyncio.run_coroutine_threadsafe(self._controls.describe(workload), self._loop)

    def describe_registered(self) -> concurrent.futures.Future[dict[str, Description | UsageError]]:
        work = describing.describe_registered(self.recipe, self.reaper)
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def export(self) -> tuple[Path, Path]:
        """Write both CSVs to the current folder. It takes a while for a long session."""
        self._recorder.flush()
        paths = export_csvs(self.files.session, self.snapshot().series, Path.cwd())
        self.exports += paths
        if not self.recording:  # the rows come from the recording
            self.cut_short.add(paths[0])
        return paths

    def stop(self) -> None:
        self._call(self._engine.stop)
        self._call(self._announce_change)

    def close(self) -> Result:
        """Stop, and give what was measured. Raises `UsageError` if the request was refused."""
        self.stop()
        self.stopped.wait()
        self.reaper.close()
        series = tuple(each for each in self.snapshot().series if each.points)
        if self.refused and not any(point.steps for each in series for point in each.points):
            self.files.discard()
        if self._error:
            raise self._error
        return Result(session=str(self.files.session), environment=self._environment, series=series)

    def _run(self, request: Request, plan: SweepPlan | None) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                self._loop.set_exception_handler(self._on_fault)
                runner.run(self._main(request, plan))
        except BaseException as error:
            self._error = self._error or error
        finally:
            self._snapshot = self._board.snapshot()
            self._rig.close()
            self._recorder.put(events.SessionEnded(elapsed_s=self._rig.elapsed_s()))
            self._recorder.close()
            self.stopped.set()
            self.on_change()

    async def _main(self, request: Request, plan: SweepPlan | None) -> None:
        if cluster := self._rig.cluster:
            await cluster.listen()
            if large := cluster.shipment.too_large:
                text = f"Too large to travel to the cluster: {', '.join(large[:5])}."
                self._rig.log("warning", f"{text} Put data where the nodes can read it.")
        self._engine.spawn(self._check_request())
        if plan:
            self._engine.spawn(self._sweep(request, plan))
        try:
            await self._engine.run()
        finally:
            if cluster:
                cluster.stop_listening()

    async def _check_request(self) -> None:
        bench = await self._engine.next_tick()
        if isinstance(outcome := await bench.crew.fleet.first_load, UsageError):
            raise outcome

    async def _sweep(self, request: Request, plan: SweepPlan) -> None:
        self._sweeper = Sweeper(self._engine, request.recipes, plan, self._engine.curves)
        await self._sweeper.run()
        self._engine.stop()

    def _on_fault(self, _: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        self._error = self._error or context.get("exception") or RuntimeError(context["message"])
        self.stop()

    def _emit(self, event: events.Event) -> None:
        self._recorder.put(event)
        self._board.take(event)
        if isinstance(event, events.EnvironmentRead):
            self._environment = dict(event.environment)
        if not self._change_pending:  # the events of one tick are one change
            self._change_pending = True
            self._loop.call_soon(self._announce_change)

    def _announce_change(self) -> None:
        self._change_pending = False
        self._snapshot = self._board.snapshot()
        self.on_change()

    def _call(self, function: Callable[..., object], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the engine has stopped
            self._loop.call_soon_threadsafe(function, *arguments)


def _allow_many_descriptors() -> None:
    """A process worker takes four, and the usual limit of 1,024 would be the first to be met."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_DESCRIPTORS if hard == resource.RLIM_INFINITY else hard
    if 0 <= soft < _WANTED_DESCRIPTORS:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, _WANTED_DESCRIPTORS), hard))
