"""A series as it grows: its settings, the tally at each count, and the answer so far."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace
from typing import Any

from gpuwatch.analysis.answer import best_workers, throughput, with_speedups
from gpuwatch.analysis.limits import name_limit
from gpuwatch.analysis.tally import Tally
from gpuwatch.analysis.usl import fit_usl
from gpuwatch.engine.request import Recipe
from gpuwatch.records.evidence import Evidence
from gpuwatch.records.results import Point, Series, Usl
from gpuwatch.records.workloads import Value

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
    _tallies: dict[int, Tally] = field(default_factory=dict)
    _points: dict[int, Point] = field(default_factory=dict)
    _evidence: dict[int, Evidence] = field(default_factory=dict)
    _fitted: dict[int, float] = field(default_factory=dict)
    _usl: Usl | None = None

    @property
    def fixed_rate(self) -> bool:
        return self.recipe.load.per_s is not None

    @property
    def points(self) -> tuple[Point, ...]:
        return with_speedups(self._points.values())

    def note(self, workers: int, visit: Tally, *, final: bool) -> None:
        """Add a visit. One that is not final is shown, and replaced by the next note."""
        tally = self._tallies.get(workers, Tally()) + visit
        if final:
            self._tallies[workers] = tally
            self._fitted = {}
        load = self.recipe.load
        self._points[workers] = tally.point(workers, rate=load.per_s, in_rounds=load.in_rounds)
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
            share_weights=False,
            start_method="spawn",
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
