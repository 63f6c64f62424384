"""A sweep: visits each point of each series several times, interleaved, so drift hits all alike."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gpuwatch.analysis.tally import Tally
from gpuwatch.engine.auto_counts import next_auto_count
from gpuwatch.engine.bench import Bench
from gpuwatch.engine.core import Engine
from gpuwatch.engine.curve import Curve
from gpuwatch.engine.params import RawParams, may_have_alternatives, require_few_series
from gpuwatch.engine.request import Recipe, SweepPlan
from gpuwatch.engine.sweep_names import name_within_mode, unmeasured_series
from gpuwatch.engine.worker import STALL_NS, STALL_STEPS
from gpuwatch.errors import UsageError
from gpuwatch.figures import counted
from gpuwatch.records.events import SweepProgress
from gpuwatch.records.results import Series

_GUESSED_POINTS = 6
_NO_ROOM_NS = 10_000_000_000
_START_UP_LIMIT_NS = 600_000_000_000


@dataclass(eq=False)
class _Line:
    recipe: Recipe
    curve: Curve | None = None
    params: RawParams | None = None  # its own alternative, once the others have lines too
    visits: dict[int, int] = field(default_factory=dict)  # made to each count that was tried
    counts: list[int] = field(default_factory=list)  # those of them that did not fail
    chosen: bool = False  # its counts are all known

    @property
    def exact_recipe(self) -> Recipe:
        return replace(self.recipe, params=self.params or self.recipe.params)

    def visits_left(self, expected_counts: int, repeats: int) -> int:
        untried = 0 if self.chosen else max(0, expected_counts - len(self.visits))
        return untried * repeats + sum(repeats - self.visits[count] for count in self.counts)


class Sweeper:
    def __init__(
        self, engine: Engine, recipes: Sequence[Recipe], plan: SweepPlan, begun: Sequence[Curve]
    ) -> None:
        """A recipe's points are added to its series among those `begun`, if it has one."""
        self._engine = engine
        self._plan = plan
        recipes = [each for recipe in recipes for each in _with_baseline(recipe)]
        self._begun = {curve.recipe: curve for curve in begun}
        self._lines = [_Line(recipe, self._begun.get(recipe)) for recipe in recipes]
        self._lines.sort(key=lambda line: line.curve is not engine.curve)
        self._done = 0

    @property
    def curves(self) -> list[Curve]:
        return [line.curve for line in self._lines if line.curve]

    def unmeasured(self) -> list[Series]:
        """What an interrupted sweep did not reach, beside which the rest get their names."""
        ran = next((line for line in self._lines if line.curve and line.curve.points), None)
        if not (ran and ran.curve and (measured := ran.curve.published)):
            return []
        numbers = itertools.count(len(self._engine.curves) + 1)
        return [
            unmeasured_series(
                line.curve.number if line.curve else next(numbers),
                line.exact_recipe,
                ran.exact_recipe,
                measured,
            )
            for line in self._lines
            if not (line.curve and line.curve.points)
        ]

    async def run(self) -> None:
        engine = self._engine
        engine.eager = True
        engine.rig.threads.set_eager(True)
        try:
            for line in self._lines:  # grows as alternatives come to light
                await self._first_pass(line)
            self._require_a_count_that_ran()
            for lap in range(1, self._plan.repeats):
                backwards = lap % 2 == 1
                for line in self._lines[:: -1 if backwards else 1]:
                    for count in sorted(line.counts, reverse=backwards):
                        await self._visit(line, count)
        finally:
            engine.eager = False
            engine.rig.threads.set_eager(False)
            if engine.bench:
                engine.bench.meter.restart()
            done, elapsed_s = self._done, engine.rig.elapsed_s()
            engine.rig.emit(
                SweepProgress(elapsed_s=elapsed_s, running=False, done=done, total=done)
            )

    def _require_a_count_that_ran(self) -> None:
        refusals = [line.curve.refusal for line in self._lines if line.curve and not line.counts]
        if len(refusals) == len(self._lines) and all(refusals):
            raise UsageError(refusals[0])

    async def _first_pass(self, line: _Line) -> None:
        visited = line.visits
        while count := self._next_count(line, [*visited]):
            visited[count] = 0
            line.counts.append(count)
            await self._visit(line, count)
            if line.curve and line.curve.why_skipped(count):
                continue
            if len(visited) == 1 and line.curve and line.curve.unit is None:
                break  # the workload does not load, at any count
            if line.curve and line.curve.refusal:
                break  # more workers would be refused as well
        line.chosen = True
        if line.curve and all(map(line.curve.why_skipped, visited)):
            first = next(iter(visited))
            usable = line.curve.next_size(first, -1) or line.curve.next_size(1, 1)
            remedy = f"Try --workers {usable}." if usable else "Change the parameters."
            line.curve.refusal = f"{line.curve.skipping(first)} {remedy}"

    def _next_count(self, line: _Line, visited: list[int]) -> int | None:
        if self._plan.counts is not None:
            return next((count for count in self._plan.counts if count not in visited), None)
        return next_auto_count(self._engine, line.curve, visited) if line.curve and visited else 1

    async def _visit(self, line: _Line, count: int) -> None:
        engine = self._engine
        line.curve = line.curve or engine.new_curve(line.recipe)
        if self._skips(line, count):
            return
        line.curve.refusal = None
        self._report(line, count)
        engine.ask(curve=line.curve, workers=count)
        bench = await engine.next_tick()
        bench.crew.replace_failed(hung_too=True)
        bench.meter.restart(self._plan.seconds)
        began_ns = engine.rig.now_ns()
        while not bench.meter.has_enough:
            await engine.next_tick()
            if line.params is None and (alternatives := bench.crew.fleet.alternatives):
                self._add_lines(alternatives)
                self._report(line, count)
            if self._skips(line, count):  # only a loaded rank can tell
                bench.crew.dismiss(bench.crew.staying)
                return
            if engine.paused:
                began_ns = engine.rig.now_ns()
            began_ns = max(began_ns, bench.crew.absences.back_ns)
            if self._has_failed(bench, count, began_ns):
                line.counts.remove(count)
                job = bench.crew.background
                if job and job.worker.failure and line.curve.refusal:  # it spoils every series
                    raise UsageError(line.curve.refusal)
                break
        bench.meter.end_visit()
        bench.publish_series()
        line.visits[count] += 1
        self._done += 1

    def _skips(self, line: _Line, count: int) -> bool:
        assert line.curve
        if not line.curve.why_skipped(count):
            return False
        line.counts.remove(count)
        self._engine.rig.warn_once(line.curve.number, line.curve.skipping(count))
        return True

    def _has_failed(self, bench: Bench, count: int, began_ns: int) -> bool:
        workers, now_ns = bench.crew.staying, self._engine.rig.now_ns()
        background = [bench.crew.background.worker] if bench.crew.background else []
        if any(worker.failure for worker in (*workers, *background)):
            return True
        idle_ns = now_ns - max(began_ns, bench.last_step_ns)
        limit_ns = STALL_STEPS * max(STALL_NS, STALL_STEPS * bench.crew.expected_step_ns)
        stalled = [worker for worker in workers if worker.state == "stalled"]
        # Nothing is known of how long a load or a first step should take.
        starting = any(each.state in ("starting", "compiling") for each in workers)
        starting = starting or any(job.warm_since_ns is None for job in background)
        starting = starting or not bench.crew.expected_step_ns
        unplaced = [w for w in workers if now_ns - (w.no_room_since_ns or now_ns) > _NO_ROOM_NS]
        noun = "rank" if bench.curve.is_group else "worker"
        if unplaced:
            error = f"{counted(len(unplaced), noun)} did not start: {unplaced[0].note}."
        elif starting and now_ns - began_ns > _START_UP_LIMIT_NS:
            error = f"The {noun}s were not warm after {_START_UP_LIMIT_NS / 6e10:.0f} minutes."
        elif stalled and not starting and idle_ns > limit_ns:
            error = f"Stalled: no step has ended for {idle_ns / 1e9:.0f} s."
        else:
            return False
        bench.meter.end_visit()
        bench.curve.settle_device(None, self._engine.rig.gpus())
        bench.curve.note(count, Tally(errors=1, error=error), final=True)
        bench.crew.dismiss(workers)
        return True

    def _add_lines(self, alternatives: Sequence[RawParams]) -> None:
        """Only the loaded workload can tell whether `1,8` is two numbers or one text."""
        # All the recipes have the same alternatives, and the last may be hours away.
        for line in [each for each in self._lines if each.params is None and not each.chosen]:
            line.params, *others = alternatives
            recipes = (replace(line.recipe, params=each) for each in others)
            at = self._lines.index(line) + 1
            self._lines[at:at] = [_Line(r, self._begun.get(r), r.params) for r in recipes]
        require_few_series(len(self._lines))

    def _report(self, line: _Line, count: int) -> None:
        expected = len(self._plan.counts or range(_GUESSED_POINTS))
        left = sum(each.visits_left(expected, self._plan.repeats) for each in self._lines)
        unknown = (
            not self._done and line.params is None and may_have_alternatives(line.recipe.params)
        )
        name = name_within_mode(
            [each.exact_recipe for each in self._lines], self._lines.index(line)
        )
        self._engine.rig.emit(
            SweepProgress(
                elapsed_s=self._engine.rig.elapsed_s(),
                running=True,
                done=self._done,
                total=0 if unknown else self._done + left,
                doing=", ".join(filter(None, (counted(count, line.recipe.mode), name))),
            )
        )


def _with_baseline(recipe: Recipe) -> list[Recipe]:
    """What a background job costs shows only beside the same series without it."""
    return [recipe, replace(recipe, background=None)] if recipe.background else [recipe]
