"""The hosts of one series: starts them as workers need them, and hears what they say."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence

from gpuwatch.engine.curve import Curve
from gpuwatch.engine.hosts import HostProcess
from gpuwatch.engine.params import RawParams, alternatives, resolve
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.rings import RingReader
from gpuwatch.engine.worker import WorkerHandle
from gpuwatch.errors import UsageError
from gpuwatch.figures import memory
from gpuwatch.host.channel import Message
from gpuwatch.host.rendezvous import Rendezvous
from gpuwatch.records.workloads import Description
from gpuwatch.sensors.machine import free_ram_mib, usable_cores

_CLEAN_UP_S = 1.0
_LOADING_SLOT_NS = 20_000_000_000  # a host that takes longer stops holding up the next ones
_MEMORY_MARGIN = 1.2


class Fleet:
    def __init__(
        self,
        curve: Curve,
        rig: Rig,
        workers: list[WorkerHandle],
        on_worker_message: Callable[[WorkerHandle, Message], None],
        fail: Callable[[Sequence[WorkerHandle], str, str], None],
    ) -> None:
        self._curve = curve
        self._recipe = curve.recipe
        self._rig = rig
        self._workers = workers
        self._on_worker_message = on_worker_message
        self._fail = fail
        self._launched_ns: dict[HostProcess, int] = {}
        self._labels: dict[HostProcess, str] = {}
        self._paused = False
        self.rendezvous = Rendezvous.create()
        self.alternatives: list[RawParams] = []
        # The first host's outcome: None if it loaded the workload, or else why not.
        self.first_load: asyncio.Future[Exception | None] = asyncio.Future()

    @property
    def hosts(self) -> list[HostProcess]:
        return list(self._launched_ns)

    def set_paused(self, paused: bool) -> None:
        self._paused = paused
        for host in self.hosts:
            host.send("pause", paused=paused)

    def place_workers(self) -> None:
        """Give each new worker a host, and hand it over once that host has loaded."""
        for worker in self._workers:
            if worker.host is None and not worker.ended:
                worker.host = self._host_for(worker)
        for host in self.hosts:
            waiting = [each for each in self._living_on(host) if each.ring is None]
            if waiting and host.facts and not host.ending:
                self._hand_over(host, waiting)

    def _host_for(self, worker: WorkerHandle) -> HostProcess | None:
        if self._recipe.mode == "thread":
            if self.hosts:  # one that is ending must give its memory back first
                return next((host for host in self.hosts if not host.ending), None)
            return self._launch(worker, "threads")
        # A few at a time: they would only share the cores, and memory can be checked in between.
        recent_ns = self._rig.now_ns() - _LOADING_SLOT_NS
        loading = sum(
            self._launched_ns.get(each.host, recent_ns) > recent_ns
            for each in self._workers
            if each.host and not (each.placed or each.ended)
        )
        if loading >= max(2, min(len(usable_cores()), 8)):
            return None
        if shortage := self._memory_shortage(loading + 1):
            self._fail([worker], shortage, "")
            worker.end()
            return None
        return self._launch(worker, f"worker {worker.number}")

    def _memory_shortage(self, new_hosts: int) -> str | None:
        sizes = [self._rig.hosts.memory_mib(host.pid) or 0.0 for host in self.hosts]
        host_mib, free_mib = max(sizes, default=0.0), free_ram_mib()
        if free_mib is None or free_mib >= _MEMORY_MARGIN * host_mib * new_hosts:
            return None
        return (
            f"Not started: a process takes {memory(host_mib)}, and {memory(free_mib)} is free. "
            "Use fewer workers, or threads."
        )

    def _launch(self, worker: WorkerHandle, label: str) -> HostProcess | None:
        devices = list(dict.fromkeys([worker.asked_device, *self._recipe.devices]))
        try:
            host = HostProcess(
                self._recipe, devices, self.rendezvous.fds, self._rig.reaper, self._on_message
            )
        except OSError as error:
            self._refuse([worker], RuntimeError(f"No process could be started: {error}."))
            return None
        self._launched_ns[host], self._labels[host] = self._rig.now_ns(), label
        self._rig.hosts.watch(host.pid)
        host.send("pause", paused=self._paused)
        return host

    def _hand_over(self, host: HostProcess, workers: list[WorkerHandle]) -> None:
        orders = []
        for worker in workers:
            try:
                offset = host.new_ring_offset()
                worker.ring = RingReader(host.ring_fd, offset, self._rig.origin_ns)
            except OSError as error:
                self._refuse([worker], RuntimeError(f"Not started: {error}. Use fewer workers."))
                continue
            place = {"index": worker.index, "device": worker.asked_device, "ring_offset": offset}
            orders.append({"worker": worker.number, **place})
        if orders:
            load = self._recipe.load
            host.send(
                "add", workers=orders, params=self._curve.params, load=load.kind, per_s=load.per_s
            )

    def _on_message(self, host: HostProcess, message: Message) -> None:
        if message["kind"] == "loaded":
            self._on_loaded(host, message)
        elif message["kind"] == "refused":
            error = (UsageError if message["usage"] else RuntimeError)(message["cause"])
            self._refuse(self._living_on(host), error, message["trace"])
        else:
            for worker in self._living_on(host):
                if worker.number == message["worker"]:
                    self._on_worker_message(worker, message)
        self.place_workers()

    def _on_loaded(self, host: HostProcess, message: Message) -> None:
        description = Description.from_json(message["description"])
        try:
            self.alternatives = alternatives(description, self._recipe.params)
        except UsageError as error:
            self._refuse(self._living_on(host), error)
            return
        host.facts = message["facts"]
        self._curve.facts = self._curve.facts or message["facts"]
        self._curve.params = resolve(description, self.alternatives[0])
        self._curve.unit = description.unit
        self._settle_first_load(None)

    def _refuse(self, workers: Sequence[WorkerHandle], error: Exception, trace: str = "") -> None:
        self._settle_first_load(error)
        self._fail(workers, str(error), trace)
        for worker in workers:
            worker.end()

    def _settle_first_load(self, outcome: Exception | None) -> None:
        if not self.first_load.done():
            self.first_load.set_result(outcome)

    def tend(self) -> None:
        """Notice the hosts that have died, and end those that hold no worker."""
        for host in self.hosts:
            if cause := host.exit_cause():
                self._bury(host, cause)
            elif not host.ending and not self._living_on(host):
                host.quit(_CLEAN_UP_S)

    def _bury(self, host: HostProcess, cause: str) -> None:
        host.receive()
        self._log_output(host, last=True)
        if host.ending:
            for worker in self._living_on(host):
                worker.end()
        else:
            self._refuse(self._living_on(host), RuntimeError(cause))
        del self._launched_ns[host], self._labels[host]
        self._rig.hosts.forget(host.pid)
        host.close()

    def log_output(self) -> None:
        for host in self.hosts:
            self._log_output(host, last=False)

    def _log_output(self, host: HostProcess, *, last: bool) -> None:
        if lines := host.output.take_lines(last=last):
            self._rig.log("output", "\n".join(lines), self._labels[host])

    def quit(self) -> None:
        self._settle_first_load(RuntimeError("The workload was stopped before it had loaded."))
        for host in self.hosts:
            host.quit(_CLEAN_UP_S)

    def abandon(self) -> None:
        """Stop waiting for hosts that outlast SIGKILL."""
        for host in self.hosts:
            self._bury(host, "")

    def _living_on(self, host: HostProcess) -> list[WorkerHandle]:
        return [each for each in self._workers if each.host is host and not each.ended]
