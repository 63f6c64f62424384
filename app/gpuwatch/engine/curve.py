"""A series as it grows: its settings, the tally at each count, and the answer so far."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace
from typing import Any

from gpuwatch.analysis.answer import best_workers, throughput, with_memory_per_worker, with_speedups
from gpuwatch.analysis.limits import name_limit
from gpuwatch.analysis.tally import Tally
from gpuwatch.analysis.usl import fit_usl
from gpuwatch.engine.options import MAX_WORKERS
from gpuwatch.engine.request import Recipe
from gpuwatch.figures import counted
from gpuwatch.records.evidence import Evidence
from gpuwatch.records.readings import GpuReport
from gpuwatch.records.results import Point, Series, Usl
from gpuwatch.records.workloads import Value
from gpuwatch.sensors.gpus import first_visible

_WORTH_A_NEW_FIT = 0.01


@dataclass(eq=False)
class Curve:
    number: int
    recipe: Recipe
    params: dict[str, Value] | None = None
    unit: str | None = None
    device: str | None = None  # None until a worker is set up or has failed
    facts: dict[str, Any] = field(default_factory=dict)
    worker_numbers: itertools.count[int] = field(default_factory=lambda: itertools.count(1))
    compile_s: float | None = None
    predicted_ms: float | None = None
    refusal: str | None = None  # the latest failure, if the request was at fault
    refused_sizes: dict[int, str] | None = None  # of a group, with why; None until a rank has said
    has_forked: bool = False
    preload_failed: bool = False
    twin: Curve | None = None  # the same settings, with a background job or without
    published: Series | None = None
    _tallies: dict[int, Tally] = field(default_factory=dict)
    _points: dict[int, Point] = field(default_factory=dict)
    _evidence: dict[int, Evidence] = field(default_factory=dict)
    _fitted: dict[int, float] = field(default_factory=dict)
    _usl: Usl | None = None

    @property
    def fixed_rate(self) -> bool:
        return self.recipe.load.per_s is not None

    @property
    def is_group(self) -> bool:
        return self.recipe.mode == "rank"

    @property
    def start_method(self) -> str:
        """What happened, which may not be what was asked for."""
        can_preload = self.recipe.mode == "process" and not self.preload_failed
        return self.recipe.start_method if can_preload else "spawn"

    @property
    def points(self) -> tuple[Point, ...]:
        points = with_memory_per_worker(with_speedups(self._points.values()))
        alone = self.twin._points if self.twin and self.recipe.background else {}
        return tuple(_beside(point, alone.get(point.workers)) for point in points)

    def why_skipped(self, count: int) -> str | None:
        return (self.refused_sizes or {}).get(count)

    def next_size(self, count: int, direction: int) -> int | None:
        """The first count that can run, from this one on."""
        counts = range(count, MAX_WORKERS + 1 if direction > 0 else 0, direction)
        return next((each for each in counts if not self.why_skipped(each)), None)

    def skipping(self, count: int) -> str:
        return f"Skipped {counted(count, 'rank')}: {self.why_skipped(count)}."

    def settle_device(self, said: str | None, gpus: GpuReport) -> None:
        asked = self.recipe.devices
        if len(asked) > 1:
            self.device = ",".join(asked)
        elif said:
            self.device = said.partition(":")[0] if self.is_group else said  # a card for each rank
        elif self.device is None:
            # A step that never says may still use a GPU, through CuPy or JAX.
            no_gpu = asked == ("auto",) and first_visible(gpus.gpus) is None
            self.device = "cpu" if no_gpu else asked[0]

    def note(self, workers: int, visit: Tally, *, final: bool) -> None:
        """Add a visit. One that is not final is shown, and replaced by the next note."""
        tally = self._tallies.get(workers, Tally()) + visit
        if final:
            self._tallies[workers] = tally
            self._fitted = {}
        load = self.recipe.load
        point = tally.point(
            workers, rate=load.per_s, in_rounds=load.in_rounds, as_group=self.is_group
        )
        self._points[workers] = replace(point, predicted_ms=self.predicted_ms)
        self._evidence[workers] = tally.evidence

    def series(self, max_p99_ms: float | None) -> Series:
        recipe, points = self.recipe, self.points
        series = Series(
            series=self.number,
            workload=recipe.target.label,
            params=dict(recipe.params) if self.params is None else self.params,
            mode=recipe.mode,
            device=self.device,
            load=str(recipe.load),
            python=self.facts.get("python"),
            intra_op=recipe.intra_op,
            share_weights=recipe.shares_weights,
            background=recipe.background.label if recipe.background else None,
            compile_s=self.compile_s,
            start_method=self.start_method,
            gil=self.facts.get("gil"),
            unit=self.unit,
            points=points,
            usl=self._fit(points),
            best_workers=best_workers(points, max_p99_ms=max_p99_ms, fixed_rate=self.fixed_rate),
        )
        return replace(series, limit=name_limit(series, self._evidence))

    def _fit(self, points: tuple[Point, ...]) -> Usl | None:
        """A fit takes milliseconds, so a visit under way gets one only when its point has moved."""
        if self.fixed_rate:  # throughput then follows the arrivals, not the workers
            return None
        rates = {point.workers: throughput(point) for point in points if throughput(point) > 0}
        if rates.keys() != self._fitted.keys() or any(
            abs(rate / self._fitted[count] - 1) > _WORTH_A_NEW_FIT for count, rate in rates.items()
        ):
            self._fitted, self._usl = rates, fit_usl(list(rates), list(rates.values()))
        return self._usl


def _beside(point: Point, without_background: Point | None) -> Point:
    if without_background is None:
        return point
    return replace(
        point,
        p50_without_background_ms=without_background.p50_ms,
        p99_without_background_ms=without_background.p99_ms,
    )
