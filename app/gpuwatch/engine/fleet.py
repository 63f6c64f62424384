"""The hosts of one series: starts them as workers need them, and hears what they say."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from gpuwatch.engine.curve import Curve
from gpuwatch.engine.headroom import lack_of_ram
from gpuwatch.engine.launcher import Launcher
from gpuwatch.engine.params import RawParams, alternatives, resolve
from gpuwatch.engine.preloading import Preloader
from gpuwatch.engine.remote_host import AnyHost, RemoteHost
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.rings import Ring, RingReader
from gpuwatch.engine.worker import Failure, WorkerHandle
from gpuwatch.errors import UsageError
from gpuwatch.host.channel import Message
from gpuwatch.host.group import Membership
from gpuwatch.records.workloads import Description
from gpuwatch.sensors.machine import usable_cores

_CLEAN_UP_S = 1.0
_LOADING_SLOT_NS = 20_000_000_000  # a host that takes longer stops holding up the next ones


@dataclass
class _Lodging:
    """What the fleet knows of one host."""

    label: str  # on its lines in the log
    launched_ns: int
    workers: list[WorkerHandle] = field(default_factory=list)


class Fleet:
    def __init__(
        self,
        curve: Curve,
        rig: Rig,
        workers: list[WorkerHandle],
        on_worker_message: Callable[[WorkerHandle, Message], None],
        fail: Callable[[Sequence[WorkerHandle], Failure], None],
    ) -> None:
        self._curve = curve
        self._recipe = curve.recipe
        self._rig = rig
        self._workers = workers
        self._on_worker_message = on_worker_message
        self._fail = fail
        self._lodgings: dict[AnyHost, _Lodging] = {}
        self._placing: asyncio.Handle | None = None
        self.paused = False
        self.preloader = Preloader(curve, rig, self._place_soon)
        self.guest: WorkerHandle | None = None  # a background job's worker in the threads' host
        self._launcher = Launcher(curve, rig, self.preloader, self._on_message)
        self.rendezvous = self._launcher.rendezvous
        self.alternatives: list[RawParams] = []
        # The first host's outcome: None if it loaded the workload, or else why not.
        self.first_load: asyncio.Future[Exception | None] = asyncio.Future()

    @property
    def hosts(self) -> list[AnyHost]:
        return list(self._lodgings)

    def set_paused(self, paused: bool) -> None:
        self.paused = paused
        for host in self.hosts:
            host.send("pause", paused=paused)

    def place_workers(self) -> None:
        """Give each new worker a host, and hand it over once that host has loaded."""
        for worker in self._workers:
            if worker.host is None and not worker.ended:
                self._lodge(worker, self._host_for(worker))
        self._hand_over_waiting()

    def _lodge(self, worker: WorkerHandle, host: AnyHost | None) -> None:
        if host:
            worker.host = host
            self._lodgings[host].workers = [*self._living_on(host), worker]

    def _hand_over_waiting(self) -> None:
        for host in self.hosts:
            waiting = [each for each in self._living_on(host) if each.ring is None]
            if waiting and host.facts and not host.ending:
                self._hand_over(host, waiting)

    def _host_for(self, worker: WorkerHandle) -> AnyHost | None:
        if self._recipe.mode == "thread":
            if self.hosts:  # one that is ending must give its memory back first
                return next((host for host in self.hosts if not host.ending), None)
            return self._launch(worker, "threads")
        if self._launcher.awaits_owner_of_weights(worker, self._workers):
            return None
        if self._rig.cluster:  # which decides what there is room for
            return self._launch(worker, f"worker {worker.number}")
        # A few at a time: they would only share the cores, and memory can be checked in between.
        loading = self._count_loading()
        if loading >= max(2, min(len(usable_cores()), 8)):
            return None
        if not self.preloader.is_ready():  # first, since a fork needs less memory
            return None
        if shortage := self._memory_shortage(loading + 1):
            self._fail([worker], Failure(shortage))
            worker.end()
            return None
        return self._launch(worker, f"worker {worker.number}")

    def _count_loading(self) -> int:
        recent_ns = self._rig.now_ns() - _LOADING_SLOT_NS
        recent = (each for each in self._lodgings.values() if each.launched_ns > recent_ns)
        return sum(not (w.placed or w.ended) for each in recent for w in each.workers)

    def _host_mib(self) -> float:
        """What one more host would take. It adds no copy of shared weights or libraries."""
        read_mib, inherited_mib = self._rig.hosts.memory_mib, self.preloader.inherited_mib
        sizes = [(read_mib(host.pid) or 0.0) - inherited_mib(host.pid) for host in self.hosts]
        return max(sizes, default=0.0) - self._launcher.weights_mib / max(1, len(sizes))

    def _memory_shortage(self, new_hosts: int) -> str | None:
        return None if self._rig.cluster else lack_of_ram(self._host_mib(), new_hosts)

    def _launch(
        self, worker: WorkerHandle, label: str, member: Membership | None = None
    ) -> AnyHost | None:
        try:
            host = self._launcher.start_host(worker, member)
        except UsageError as error:
            self._refuse([worker], Failure(str(error), usage=True))
            return None
        except OSError as error:
            self._refuse([worker], Failure(f"No process could be started: {error}."))
            return None
        self._lodgings[host] = _Lodging(label, self._rig.now_ns())
        self._rig.hosts.watch(host.pid)
        host.send("pause", paused=self.paused)
        return host

    def open_ring(self, host: AnyHost) -> tuple[int, Ring]:
        """Its offset in the host's file, and its reader."""
        if isinstance(host, RemoteHost):
            return 0, host.ring
        offset = host.new_ring_offset()
        return offset, RingReader(host.ring_fd, offset, self._rig.origin_ns)

    def _hand_over(self, host: AnyHost, workers: list[WorkerHandle]) -> None:
        orders = []
        for worker in workers:
            try:
                offset, worker.ring = self.open_ring(host)
            except OSError as error:
                self._refuse([worker], Failure(f"Not started: {error}. Use fewer workers."))
                continue
            place = {"index": worker.index, "device": worker.asked_device, "ring_offset": offset}
            orders.append({"worker": worker.number, **place})
        if orders:
            load = self._recipe.load
            host.send(
                "add", workers=orders, params=self._curve.params, load=load.kind, per_s=load.per_s
            )

    def _on_message(self, host: AnyHost, message: Message) -> None:
        if message["kind"] == "loaded":
            self._on_loaded(host, message)
        elif message["kind"] == "refused":
            self._refuse(self._living_on(host), Failure.from_message(message))
        elif message["kind"] == "warning" and not host.ending:
            self._rig.warn_once(self._curve.number, message["text"])
        elif message["kind"] in ("lesson", "own_module", "taught"):
            self.preloader.hear(message)
        elif message["kind"] == "waiting":
            for worker in self._living_on(host):
                worker.note = message["text"]
                worker.no_room_since_ns = self._rig.now_ns() if message["text"] else None
        else:
            for worker in (*self._living_on(host), *filter(None, [self.guest])):
                if worker.host is host and worker.number == message.get("worker"):
                    self._on_worker_message(worker, message)
        self._place_soon()

    def _place_soon(self) -> None:
        if not self._placing:  # once for a whole batch of messages
            self._placing = asyncio.get_running_loop().call_soon(self._place_after_messages)

    def _place_after_messages(self) -> None:
        self._placing = None
        self.place_workers()

    def _on_loaded(self, host: AnyHost, message: Message) -> None:
        description = Description.from_json(message["description"])
        try:
            self.alternatives = alternatives(description, self._recipe.params)
        except UsageError as error:
            self._refuse(self._living_on(host), Failure(str(error), usage=True))
            return
        host.facts = message["facts"]
        self._curve.facts = self._curve.facts or message["facts"]
        self._curve.params = resolve(description, self.alternatives[0])
        self._curve.unit = self._curve.unit or description.unit
        self._settle_first_load(None)

    def _refuse(self, workers: Sequence[WorkerHandle], failure: Failure) -> None:
        self._settle_first_load((UsageError if failure.usage else RuntimeError)(failure.cause))
        self._fail(workers, failure)
        for worker in workers:
            worker.end()

    def _settle_first_load(self, outcome: Exception | None) -> None:
        if not self.first_load.done():
            self.first_load.set_result(outcome)

    def tend(self) -> None:
        """Notice the hosts that have died, and end those that hold no worker."""
        self.preloader.tend(host_wanted=any(not (w.host or w.ended) for w in self._workers))
        for host in self.hosts:
            if cause := host.exit_cause():
                self._bury(host, cause)
            elif not host.ending and not self._living_on(host):
                host.quit(_CLEAN_UP_S)

    def _bury(self, host: AnyHost, cause: str) -> None:
        host.receive()
        self._log_output(host, last=True)
        if host.ending:
            for worker in self._living_on(host):
                worker.end()
        else:
            self._refuse(self._living_on(host), Failure(cause, died=True))
        del self._lodgings[host]
        self._rig.hosts.forget(host.pid)
        host.close()

    def log_output(self) -> None:
        for host in self.hosts:
            self._log_output(host, last=False)

    def _log_output(self, host: AnyHost, *, last: bool) -> None:
        if lines := host.output.take_lines(last=last):
            self._rig.log("output", "\n".join(lines), self._lodgings[host].label)

    def quit(self) -> None:
        self._settle_first_load(RuntimeError("The workload was stopped before it had loaded."))
        for host in self.hosts:
            host.quit(_CLEAN_UP_S)

    def abandon(self) -> None:
        """Stop waiting for hosts that outlast SIGKILL."""
        for host in self.hosts:
            self._bury(host, "")

    def close(self) -> None:
        if self._placing:
            self._placing.cancel()
        self.preloader.close()
        self._launcher.close()

    def _living_on(self, host: AnyHost) -> list[WorkerHandle]:
        lodging = self._lodgings.get(host)
        return [each for each in lodging.workers if not each.ended] if lodging else []
