"""The workers of one series: how many there are, and what state each is in."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Sequence

from gpuwatch.engine.curve import Curve
from gpuwatch.engine.fleet import Fleet
from gpuwatch.engine.leavers import Leavers
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.worker import STALL_STEPS, WorkerHandle
from gpuwatch.host import rendezvous
from gpuwatch.host.channel import Message
from gpuwatch.host.cuda import STREAMS_PER_DEVICE
from gpuwatch.records.events import WorkerPlaced
from gpuwatch.sensors.gpus import first_visible

_STARVED_NS = 250_000_000


class Crew:
    def __init__(self, curve: Curve, rig: Rig) -> None:
        self.curve = curve
        self.workers: list[WorkerHandle] = []
        self.fleet = Fleet(curve, rig, self.workers, self._on_message, self._fail)
        self.paused = False
        self.changed_ns = rig.now_ns()  # when the load on the machine last changed
        self.failures: list[WorkerHandle] = []  # for the engine to take
        self._rig = rig
        self._leavers = Leavers(rig, steps_take_turns=curve.recipe.load.kind == "serial")
        self._step_ns, self._step_workers = 0, 1
        self._warm_up_step_ns = 0
        self._warned: set[str] = set()
        self.restart_arrivals()

    @property
    def staying(self) -> list[WorkerHandle]:
        return [worker for worker in self.workers if not worker.leaving]

    @property
    def expected_step_ns(self) -> int:
        """At worst, more workers make each step longer in proportion."""
        return int(self._step_ns * max(1.0, len(self.staying) / self._step_workers))

    def resize(self, count: int) -> None:
        """Workers in trouble go first, and then the newest."""
        staying = sorted(self.staying, key=lambda w: (w.state in ("failed", "stalled"), w.index))
        if count != len(staying):
            self.changed_ns = self._rig.now_ns()
        self.dismiss(staying[count:])
        # A leaver's index stays taken for as long as its thread runs.
        taken = {worker.index for worker in self.workers if not (worker.leaving and worker.ended)}
        free = (index for index in itertools.count() if index not in taken)
        devices = self.curve.recipe.devices
        for index in itertools.islice(free, max(0, count - len(staying))):
            number, device = next(self.curve.worker_numbers), devices[index % len(devices)]
            self.workers.append(WorkerHandle(number, index, device, self._rig.now_ns()))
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

    def set_paused(self, paused: bool) -> None:
        self.paused = paused
        self.changed_ns = self._rig.now_ns()
        self.restart_arrivals()
        self.fleet.set_paused(paused)

    def restart_arrivals(self) -> None:
        """Drop the queue, and the future arrivals that idle workers have claimed."""
        if self.curve.fixed_rate:
            now_ns = self._rig.now_ns() + self._rig.origin_ns
            self.fleet.rendezvous.words[rendezvous.ARRIVALS_FROM_NS] = now_ns
            self.fleet.set_paused(self.paused)  # wakes every worker

    def tick(self) -> None:
        """Read the rings, and bring hosts and states up to date."""
        self.fleet.tend()
        for host in self._leavers.press(self.workers, self.expected_step_ns):
            self._warn("A removed thread would not end, so the other threads were restarted.")
            count = len(self.staying)
            self.dismiss([worker for worker in self.workers if worker.host is host])
            host.kill()
            self.resize(count)
        self.fleet.place_workers()
        for worker in self.workers:
            worker.read_ring()
        self._learn_step_time()
        self.update_states()
        if self.curve.recipe.load.in_rounds:
            self._clear_seats_of_the_dead()

    def update_states(self) -> None:
        now_ns, step_ns = self._rig.now_ns(), self.expected_step_ns
        for worker in self.workers:
            # First steps may all queue for one compiler or one lock.
            warm_up_ns = self._warm_up_step_ns * worker.batch_size
            expected_ns = max(step_ns, warm_up_ns if worker.warm_since_ns is None else 0)
            worker.update_state(now_ns, expected_ns)
            if step_ns and not worker.starved:
                self._look_for_starvation(worker, now_ns - STALL_STEPS * expected_ns, now_ns)

    def _look_for_starvation(self, worker: WorkerHandle, due_ns: int, now_ns: int) -> None:
        """An overdue step that waits on a lock need not be given the time that a stall is."""
        start_ns = worker.step_start_ns
        overdue = start_ns is not None and start_ns < min(due_ns, now_ns - _STARVED_NS)
        if overdue and worker.tid and self._rig.threads.waits_on_lock(worker.tid):
            worker.starved_step_ns = start_ns

    def drop_departed(self) -> list[WorkerHandle]:
        """Forget the steps of this tick, and give the workers that have now left."""
        departed = [worker for worker in self.workers if worker.leaving and worker.ended]
        for worker in self.workers:
            worker.fresh.clear()
        for worker in departed:
            self.workers.remove(worker)
            self.changed_ns = self._rig.now_ns()
        return departed

    def _learn_step_time(self) -> None:
        warm = [each for each in self.workers if each.fresh and each.warm_since_ns is not None]
        if warm:
            self._step_ns = statistics.median_low(each.step_ns for each in warm)
            self._step_workers = max(1, sum(e.placed and not e.ended for e in self.workers))
            # From the first to be warm, since a later worker's warm-up may have been starved.
            first_ns = min(each.slowest_warm_up_ns for each in warm)
            self._warm_up_step_ns = self._warm_up_step_ns or first_ns

    def _clear_seats_of_the_dead(self) -> None:
        living = {worker.index for worker in self.workers if not worker.ended}
        for worker in self.workers:
            if worker.index not in living:
                self.fleet.rendezvous.set_seat(worker.index, rendezvous.ABSENT)

    def _on_message(self, worker: WorkerHandle, message: Message) -> None:
        match message["kind"]:
            case "started":
                worker.tid = message["tid"]
            case "placed":
                self._on_placed(worker, message)
            case "phase" if worker.ring:
                worker.ring.phases.append(message["name"])
            case "failed":
                self._fail([worker], message["cause"], message["trace"])
            case "ended":
                worker.end()

    def _on_placed(self, worker: WorkerHandle, message: Message) -> None:
        assert worker.host
        assert worker.tid
        facts = self.curve.facts = message["facts"]
        if not worker.placed:
            self._rig.threads.watch(worker.host.pid, worker.tid, _span(facts["gil_span"]))
        worker.placed, worker.device, worker.gpu_uuid = True, message["device"], message["uuid"]
        self.settle_device(worker.device or ("cpu" if message["why_cpu"] else None))
        self._rig.emit(
            WorkerPlaced(
                elapsed_s=self._rig.elapsed_s(),
                series=self.curve.number,
                worker=worker.number,
                worker_index=worker.index,
                pid=worker.host.pid,
                device=worker.device,
                gpu_uuid=worker.gpu_uuid,
                why_cpu=message["why_cpu"],
                torch_version=facts["torch"],
            )
        )
        if module := facts["gil_enabled_by"]:
            self._warn(
                f"Importing '{module}' turned the GIL back on in Python {facts['python']}. "
                "Upgrade that package, or set PYTHON_GIL=0 if it is thread-safe."
            )
        if message["streams_shared"]:
            self._warn(
                f"torch has {STREAMS_PER_DEVICE} streams a card, so some threads share one "
                "and wait for each other's work."
            )

    def settle_device(self, said: str | None) -> None:
        asked = self.curve.recipe.devices
        if len(asked) > 1:
            self.curve.device = ",".join(asked)
        elif said:
            self.curve.device = said
        elif self.curve.device is None:
            # A step that never says may still use a GPU, through CuPy or JAX.
            no_gpu = asked == ("auto",) and first_visible(self._rig.gpus().gpus) is None
            self.curve.device = "cpu" if no_gpu else asked[0]

    def _fail(self, workers: Sequence[WorkerHandle], cause: str, trace: str) -> None:
        if not workers:
            return
        source = f"worker {workers[0].number}" if len(workers) == 1 else "threads"
        self._rig.log("error", trace.rstrip() or cause, source)
        self.settle_device(None)
        for worker in workers:
            if worker.failure is None and not worker.leaving:
                worker.failure = cause
                self.failures.append(worker)

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._rig.log("warning", text)


def _span(span: list[int] | None) -> tuple[int, int] | None:
    return (span[0], span[1]) if span else None
