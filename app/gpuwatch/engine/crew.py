"""The workers of one series: how many there are, and what state each is in."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from gpuwatch.engine.absences import Absences
from gpuwatch.engine.background import NUMBER as BACKGROUND
from gpuwatch.engine.background import Background
from gpuwatch.engine.curve import Curve
from gpuwatch.engine.fleet import Fleet
from gpuwatch.engine.group_watch import GroupWatch
from gpuwatch.engine.leavers import Leavers
from gpuwatch.engine.rank_fleet import RankFleet
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.step_times import StepTimes
from gpuwatch.engine.worker import STALL_STEPS, Failure, WorkerHandle
from gpuwatch.engine.worker_news import WorkerNews
from gpuwatch.host import rendezvous
from gpuwatch.host.channel import Message
from gpuwatch.host.ring import CAPACITY
from gpuwatch.records.events import Level

_STARVED_NS = 250_000_000
_STEP_NS_THAT_FILLS_A_RING = 2_000_000_000 // CAPACITY


class Crew:
    def __init__(self, curve: Curve, rig: Rig) -> None:
        self.curve = curve
        self.workers: list[WorkerHandle] = []
        self._group = GroupWatch(rig, self._fail) if curve.is_group else None
        self._report = self._group.report if self._group else self._fail
        kind = RankFleet if curve.is_group else Fleet
        self.fleet = kind(curve, rig, self.workers, self._on_message, self._report)
        self.background = (
            Background(curve, rig, self.fleet, self._fail) if curve.recipe.background else None
        )
        self._news = WorkerNews(curve, rig)
        self.absences = Absences(rig.now_ns())
        self.paused = False
        self.changed_ns = rig.now_ns()  # when the load on the machine last changed
        self.failures: list[WorkerHandle] = []  # for the engine to take
        self._rig = rig
        self._leavers = Leavers(rig, steps_take_turns=curve.recipe.load.kind == "serial")
        self._times = StepTimes()
        self._stirred = False
        self.restart_arrivals()

    @property
    def staying(self) -> list[WorkerHandle]:
        return [worker for worker in self.workers if not worker.leaving]

    @property
    def expected_step_ns(self) -> int:
        return self._times.step_ns(len(self.staying))

    @property
    def is_calm(self) -> bool:
        """No host has spoken or died since the last tick, and no ring would soon overflow."""
        if self._stirred or self._group or self.failures:
            return False
        roomy = all(each.step_ns > _STEP_NS_THAT_FILLS_A_RING for each in self.workers)
        return roomy and not any(host.exit_cause() for host in self.fleet.hosts)

    def resize(self, count: int) -> None:
        """Workers in trouble go first, and then the newest."""
        staying = sorted(self.staying, key=lambda w: (w.state in ("failed", "stalled"), w.index))
        if count != len(staying):
            self.changed_ns = self._rig.now_ns()
            if self._group:  # a group cannot change its size
                self.dismiss(staying)
                staying = []
        self.dismiss(staying[count:])
        # A leaver's index stays taken for as long as its thread runs.
        taken = {worker.index for worker in self.workers if not (worker.leaving and worker.ended)}
        free = (index for index in itertools.count() if self._group or index not in taken)
        devices, now_ns = self.curve.recipe.devices, self._rig.now_ns()
        for index in itertools.islice(free, max(0, count - len(staying))):
            number, device = next(self.curve.worker_numbers), devices[index % len(devices)]
            rank = index if self._group else None
            self.workers.append(WorkerHandle(number, index, device, now_ns, rank))
        cold = [worker for worker in self.staying if worker.warm_since_ns is None]
        for worker in cold:
            worker.batch_size = max(worker.batch_size, len(cold))
        self.fleet.place_workers()

    def dismiss(self, workers: Sequence[WorkerHandle]) -> None:
        turns = len(self.workers) if self.curve.recipe.load.kind == "serial" else 1
        wait_ns = turns * self.expected_step_ns
        for worker in workers:
            if not worker.leaving:
                self._leavers.dismiss(worker, wait_ns)

    def replace_failed(self, *, hung_too: bool = False) -> None:
        count = len(self.staying)
        self.dismiss([each for each in self.staying if each.failure or (hung_too and each.hung)])
        self.resize(count)
        if self.background:
            self.background.retry()

    def set_paused(self, paused: bool) -> None:
        self.paused = paused
        self.changed_ns = self._rig.now_ns()
        self.restart_arrivals()
        self.fleet.set_paused(paused)
        if self.background:
            self.background.set_paused(paused)

    def restart_arrivals(self) -> None:
        """Drop the queue, and the future arrivals that idle workers have claimed."""
        if self.curve.fixed_rate:
            now_ns = self._rig.now_ns() + self._rig.origin_ns
            self.fleet.rendezvous.words[rendezvous.ARRIVALS_FROM_NS] = now_ns
            self.fleet.set_paused(self.paused)  # wakes every worker

    def tick(self) -> None:
        """Read the rings, and bring hosts and states up to date."""
        self._stirred = False
        self.fleet.tend()
        for host in self._leavers.press(self.workers, self.expected_step_ns):
            text = "A removed thread would not end, so the other threads were restarted."
            self._rig.warn_once(self.curve.number, text)
            count = len(self.staying)
            self.dismiss([worker for worker in self.workers if worker.host is host])
            host.kill()
            self.resize(count)
        self.fleet.place_workers()
        for worker in self.workers:
            worker.read_ring()
        if self.absences.ends_one(now_ns := self._rig.now_ns()):
            self.changed_ns = now_ns  # which ends the visit at the tick before
            self.restart_arrivals()
        self._times.learn(self.workers)
        if self._group:
            self._group.tick(self.staying, self.expected_step_ns, paused=self.paused)
        if self.background:
            self.background.tick(self.workers)
        self.update_states()
        if self.curve.recipe.load.in_rounds and not self._group:
            self._clear_seats_of_the_dead()

    def update_states(self) -> None:
        now_ns, step_ns = self.absences.judged_at_ns(self._rig.now_ns()), self.expected_step_ns
        for worker in self.workers:
            expected_ns = max(step_ns, self._times.warm_up_ns(worker))
            worker.update_state(now_ns, expected_ns)
            if step_ns and not worker.starved and not self._group:
                self._look_for_starvation(worker, now_ns - STALL_STEPS * expected_ns, now_ns)

    def _look_for_starvation(self, worker: WorkerHandle, due_ns: int, now_ns: int) -> None:
        """An overdue step that waits on a lock need not be given the time that a stall is."""
        start_ns = worker.step_start_ns
        overdue = start_ns is not None and start_ns < min(due_ns, now_ns - _STARVED_NS)
        if overdue and worker.tid and self._rig.threads.present_wait(worker.tid) == "lock":
            worker.starved_step_ns = start_ns

    def drop_departed(self) -> list[WorkerHandle]:
        """Forget the steps of this tick, and give the workers that have now left."""
        departed = [worker for worker in self.workers if worker.leaving and worker.ended]
        for worker in self.workers:
            worker.fresh.clear()
            if worker.ended:
                self._news.give_up_trace(worker)
        for worker in departed:
            self.workers.remove(worker)
            self.changed_ns = self._rig.now_ns()
        return departed

    def _clear_seats_of_the_dead(self) -> None:
        living = {worker.index for worker in self.workers if not worker.ended}
        for worker in self.workers:
            if worker.index not in living:
                self.fleet.rendezvous.set_seat(worker.index, rendezvous.ABSENT)

    def _on_message(self, worker: WorkerHandle, message: Message) -> None:
        self._stirred = True
        if self.background and worker is self.background.worker:
            self.background.hear(message)
        elif message["kind"] == "failed":
            self._report([worker], Failure.from_message(message))
        elif message["kind"] == "progress" and self._group:
            self._group.hear(worker, message["collectives"])
        else:
            self._news.hear(worker, message)
        if message["kind"] in ("compiling", "compiled", "traced"):
            self.changed_ns = self._rig.now_ns()

    def _fail(self, workers: Sequence[WorkerHandle], failure: Failure) -> None:
        if not workers:
            return
        # A refusal is said by its row and its point, and is no news for the log's alarm.
        level: Level = "info" if failure.usage else "error"
        self._rig.log(level, failure.trace.rstrip() or failure.cause, _source(workers))
        self.curve.settle_device(None, self._rig.gpus())
        for worker in workers:
            if worker.failure is None and not worker.leaving:
                worker.failure = failure.cause
                self.failures.append(worker)
                self.curve.refusal = failure.cause if failure.usage else None


def _source(workers: Sequence[WorkerHandle]) -> str:
    first = workers[0]
    if first.rank is not None:
        return f"rank {first.rank}" if len(workers) == 1 else "ranks"
    if first.number == BACKGROUND:
        return "background"
    return f"worker {first.number}" if len(workers) == 1 else "threads"
