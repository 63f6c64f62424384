"""The low-priority job beside a series' workers.

Beside threads on CUDA it is one more thread of their host, on a stream that theirs outrank.
Otherwise it has a process of its own, which gets only the cores that nobody else wants.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from gpuwatch.engine.curve import Curve
from gpuwatch.engine.fleet import Fleet
from gpuwatch.engine.hosts import HostProcess
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.worker import Failure, WorkerHandle
from gpuwatch.host.channel import Message
from gpuwatch.records.events import BackgroundRan
from gpuwatch.records.workloads import Description

NUMBER = 0  # the measured workers count from 1
_PACE_SECONDS = 5
_CLEAN_UP_S = 1.0


class Background:
    def __init__(
        self,
        curve: Curve,
        rig: Rig,
        fleet: Fleet,
        fail: Callable[[Sequence[WorkerHandle], Failure], None],
    ) -> None:
        assert curve.recipe.background
        self._curve = curve
        self._target = curve.recipe.background
        self._rig = rig
        self._fleet = fleet
        self._fail = fail
        self._own_host: HostProcess | None = None
        self._unit: str | None = None
        self._totals: list[tuple[int, int, float]] = []  # in the latest seconds
        self.steps, self.items = 0, 0.0
        self.worker = self._new_worker()

    def _new_worker(self) -> WorkerHandle:
        return WorkerHandle(NUMBER, 0, self._curve.recipe.devices[0], self._rig.now_ns())

    @property
    def own_cpu_s(self) -> float:
        """Of its own process, which takes nothing that the workers could have had."""
        return (self._own_host and self._rig.hosts.cpu_seconds(self._own_host.pid)) or 0.0

    @property
    def own_pid(self) -> int | None:
        return self._own_host.pid if self._own_host else None

    def tick(self, foreground: Sequence[WorkerHandle]) -> None:
        worker, own = self.worker, self._own_host
        if own and (cause := own.exit_cause()):
            own.receive()
            self._give_up(Failure(cause))
            self.close()
        elif worker.host and not own and worker.host.ending and not worker.ended:
            worker.end()  # it moves to the threads' next host
            worker = self.worker = self._new_worker()
        if worker.host is None and not worker.ended:
            self._start([each for each in foreground if each.placed and not each.ended])
        worker.read_ring()
        self.steps += sum(each.count for each in worker.fresh)
        self.items += sum(each.total_items for each in worker.fresh)
        worker.fresh.clear()
        worker.update_state(self._rig.now_ns(), 0)
        if worker.state == "stalled" and worker.warm_since_ns is not None:
            worker.state = "running"  # with no core to spare, it is meant to wait

    def _start(self, placed: list[WorkerHandle]) -> None:
        """Only a worker that is set up shows whether the series is on CUDA."""
        if not placed or placed[0].host is None or placed[0].host.ending:
            return
        recipe, worker = self._curve.recipe, self.worker
        if recipe.mode == "thread" and placed[0].gpu_uuid:
            worker.host, self._fleet.guest = placed[0].host, worker
            target = self._target
            self._add("add_guest", source=target.source, name=target.name, is_file=target.is_file)
            return
        own = replace(recipe, target=self._target, mode="process", background=None)
        try:
            worker.host = self._own_host = HostProcess(
                own,
                [worker.asked_device],
                self._fleet.rendezvous.fds,
                self._rig.reaper,
                lambda _, message: self.hear(message),
                idle=True,
            )
        except OSError as error:
            self._give_up(Failure(f"No process could be started: {error}."))
            return
        self._rig.hosts.watch(self._own_host.pid)
        self.set_paused(self._fleet.paused)

    def _add(self, kind: str, **fields: object) -> None:
        worker, host = self.worker, self.worker.host
        assert host
        offset, worker.ring = self._fleet.open_ring(host)
        place = {"worker": NUMBER, "index": 0, "device": worker.asked_device, "ring_offset": offset}
        host.send(kind, workers=[place], params={}, load="loop", per_s=None, **fields)

    def hear(self, message: Message) -> None:
        worker = self.worker
        match message["kind"]:
            case "loaded" if self._own_host and not worker.ended:
                self._own_host.facts = message["facts"]
                self._on_loaded(Description.from_json(message["description"]))
            case "placed":
                worker.placed, worker.gpu_uuid, self._unit = True, message["uuid"], message["unit"]
            case "compiling":
                worker.compiling_since_ns = self._rig.now_ns()
            case "compiled":
                worker.compiling_since_ns = None
            case "refused" | "failed":
                self._give_up(Failure.from_message(message))

    def _on_loaded(self, description: Description) -> None:
        if missing := [each.name for each in description.parameters if each.required]:
            cause = f"It runs with its defaults, and '{missing[0]}' has none. Give it one."
            self._give_up(Failure(cause, usage=True))
        else:
            self._add("add")

    def _give_up(self, failure: Failure) -> None:
        if not self.worker.ended:
            cause = f"The background job {self._target.label} failed. {failure.cause}"
            self._fail([self.worker], replace(failure, cause=cause))
            self.worker.end()

    def set_paused(self, paused: bool) -> None:
        if self._own_host:
            self._own_host.send("pause", paused=paused)

    def retry(self) -> None:
        if self.worker.failure:
            self.close()
            self.worker = self._new_worker()

    def close_second(self) -> BackgroundRan:
        if self._own_host and (lines := self._own_host.output.take_lines()):
            self._rig.log("output", "\n".join(lines), "background")
        now = (self._rig.now_ns(), self.steps, self.items)
        running = self.worker.state == "running"
        self._totals = [*self._totals[-_PACE_SECONDS:], now] if running else []
        then = self._totals[0] if running else now
        seconds = (now[0] - then[0]) / 1e9
        return BackgroundRan(
            elapsed_s=now[0] / 1e9,
            series=self._curve.number,
            state=self.worker.state,
            cause=self.worker.failure,
            steps_per_s=(now[1] - then[1]) / seconds if seconds else None,
            items_per_s=(now[2] - then[2]) / seconds if seconds else None,
            unit=self._unit,
        )

    def quit(self) -> None:
        """Let it clean up. It has gone once `own_pid` is None."""
        self.worker.end()
        if self._own_host:
            self._own_host.quit(_CLEAN_UP_S)

    def close(self) -> None:
        self.worker.end()
        if host := self._own_host:
            self._own_host = None
            self._rig.hosts.forget(host.pid)
            host.kill()
            host.close()
