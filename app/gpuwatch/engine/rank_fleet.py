"""The hosts of a process group. They start together, and a new size is a new group."""

from __future__ import annotations

import os

from gpuwatch.engine.fleet import Fleet
from gpuwatch.engine.options import MAX_WORKERS
from gpuwatch.engine.remote_host import AnyHost
from gpuwatch.engine.worker import Failure, WorkerHandle
from gpuwatch.host.channel import Message
from gpuwatch.host.group import Membership
from gpuwatch.host.rendezvous import ABSENT
from gpuwatch.host.ring import anonymous_file


class RankFleet(Fleet):
    _last_host_mib = 0.0
    _launched_one = False

    def place_workers(self) -> None:
        ranks = [each for each in self._workers if not (each.ended or each.leaving)]
        size_works = self._curve.why_skipped(len(ranks)) is None
        # The old group's ports, seats and memory must be free first.
        if ranks and ranks[0].host is None and not self.hosts and size_works:
            self._launch_group(ranks)
        if self._curve.refused_sizes is not None and size_works:
            self._hand_over_waiting()

    def _launch_group(self, ranks: list[WorkerHandle]) -> None:
        if shortage := self._memory_shortage(len(ranks)):
            self._refuse(ranks, Failure(shortage))
            return
        if self._launched_one:  # a size that a key chose is no reason to refuse the command
            self._settle_first_load(None)
        self._launched_one = True
        store_fd = anonymous_file("gpuwatch-group")
        for rank, worker in enumerate(ranks):
            self.rendezvous.set_seat(rank, ABSENT)
            member = Membership(rank, len(ranks), store_fd)
            self._lodge(worker, self._launch(worker, f"rank {rank}", member))
        os.close(store_fd)

    def _host_mib(self) -> float:
        """No rank runs when a group is launched, so this is from the group before."""
        return self._last_host_mib

    def tend(self) -> None:
        if self.hosts and all(each.placed for each in self._workers):
            self._last_host_mib = super()._host_mib()
        super().tend()

    def _on_loaded(self, host: AnyHost, message: Message) -> None:
        super()._on_loaded(host, message)
        if host.facts and self._curve.refused_sizes is None and host is self.hosts[0]:
            host.send("survey", params=self._curve.params, largest=MAX_WORKERS)

    def _on_message(self, host: AnyHost, message: Message) -> None:
        if message["kind"] == "sizes":
            self._curve.refused_sizes = {int(n): why for n, why in message["refused"].items()}
        for worker in self._living_on(host):
            if message["kind"] == "collectives":
                worker.hear_collectives(message["share"])
            elif message["kind"] == "progress":
                self._on_worker_message(worker, message)
        super()._on_message(host, message)
