"""Decides when a crew is being measured."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from gpuwatch.analysis.tally import Tally
from gpuwatch.engine.crew import Crew
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.stay import Stay
from gpuwatch.engine.worker import WorkerHandle

_SETTLE_NS = 50_000_000


class Meter:
    def __init__(self, crew: Crew, rig: Rig) -> None:
        self._crew = crew
        self._rig = rig
        self._stay: Stay | None = None
        self._measured: set[WorkerHandle] = set()
        self._length_s: float | None = None
        self._suspensions = 0

    @property
    def has_enough(self) -> bool:
        return self._stay is not None and self._stay.has_enough

    @property
    def measured_s(self) -> float:
        """How long the present visit has lasted."""
        return (self._rig.now_ns() - self._stay.start_ns) / 1e9 if self._stay else 0.0

    def restart(self, length_s: float | None = None) -> None:
        """End the visit. The next begins once the workers are settled."""
        self.end_visit()
        self._length_s = length_s

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        self.end_visit()
        self._suspensions += 1
        try:
            yield
        finally:
            self._suspensions -= 1

    def tick(self, read_ns: int) -> None:
        """`read_ns` is a moment before the rings were read."""
        crew = self._crew
        if crew.failures:
            self.end_visit()
            if count := len(crew.staying):
                failure = Tally(errors=len(crew.failures), error=crew.failures[0].failure)
                crew.curve.note(count, failure, final=True)
        elif self._stay and (crew.changed_ns > self._stay.start_ns or not self._all_at_work()):
            self.end_visit()
        elif self._stay:
            self._stay.tick(read_ns)
        elif self._all_at_work() and self._old_steps_are_over():
            fresh = not self._measured.issuperset(crew.workers)
            self._measured = set(crew.workers)
            self._stay = Stay(crew, self._rig, fresh, self._length_s)

    def show_visit(self) -> None:
        """Call right after the second's rows were made."""
        if self._stay and self._stay.is_worth_keeping:
            self._stay.observe(usages_just_read=True)
            self._crew.curve.note(self._stay.count, self._stay.tally(), final=False)

    def end_visit(self) -> None:
        stay, self._stay = self._stay, None
        if stay and stay.is_worth_keeping:
            if self._all_at_work() and self._crew.changed_ns <= stay.start_ns:
                stay.observe()
            self._crew.curve.note(stay.count, stay.tally(), final=True)
            self._rig.emit(stay.visited())

    def _all_at_work(self) -> bool:
        """One that is left behind counts, since an unfair lock can starve it for ever."""
        workers = self._crew.workers
        at_work = all(
            not (each.leaving or each.ended) and (each.state == "running" or each.left_behind)
            for each in workers
        )
        if self._stay:  # a starved worker may at last get to warm up
            at_work = all(each.placed and not (each.leaving or each.ended) for each in workers)
        any_warm = any(each.warm_since_ns is not None for each in workers)
        disturbed = any(each.trace_path or each.state == "compiling" for each in workers)
        disturbed |= self._crew.fleet.preloader.busy
        background = self._crew.background
        if background and background.worker.state != "running":
            return False
        return at_work and any_warm and not (disturbed or self._crew.paused or self._suspensions)

    def _old_steps_are_over(self) -> bool:
        """A step that began under another count, or beside a warm-up, ran at another speed."""
        workers = self._crew.workers
        settled_ns = max(self._crew.changed_ns, *(each.warm_since_ns or 0 for each in workers))
        if background := self._crew.background:
            settled_ns = max(settled_ns, background.worker.warm_since_ns or 0)
        return self._rig.now_ns() >= settled_ns + _SETTLE_NS and all(
            each.step_start_ns is None or each.step_start_ns >= settled_ns
            for each in workers
            if not each.left_behind
        )
