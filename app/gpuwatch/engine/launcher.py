"""Starts a series' hosts, spawned, forked or on a cluster, and holds what they all inherit."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from gpuwatch.engine.curve import Curve
from gpuwatch.engine.hosts import HostProcess
from gpuwatch.engine.preloading import Preloader
from gpuwatch.engine.remote_host import AnyHost
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.worker import WorkerHandle
from gpuwatch.host.channel import Message
from gpuwatch.host.group import Membership
from gpuwatch.host.rendezvous import Rendezvous
from gpuwatch.host.ring import anonymous_file


class Launcher:
    def __init__(
        self,
        curve: Curve,
        rig: Rig,
        preloader: Preloader,
        on_message: Callable[[AnyHost, Message], None],
    ) -> None:
        self._curve = curve
        self._rig = rig
        self._preloader = preloader
        self._on_message = on_message
        shares = curve.recipe.shares_weights
        self._weights_fd = anonymous_file("gpuwatch-weights") if shares else None
        self.rendezvous = Rendezvous.create()

    @property
    def weights_mib(self) -> float:
        return os.fstat(self._weights_fd).st_blocks / 2048 if self._weights_fd else 0.0

    def awaits_owner_of_weights(self, worker: WorkerHandle, crew: Sequence[WorkerHandle]) -> bool:
        """Shared GPU memory ends with its maker, so that must be the last worker to be removed."""
        cluster = self._rig.cluster
        has_gpus = cluster.gpus_each if cluster else self._rig.gpus().gpus
        if self._weights_fd is None or worker.asked_device == "cpu" or not has_gpus:
            return False
        peers = (w for w in crew if w.asked_device == worker.asked_device and not w.ended)
        first = min(peers, key=lambda each: each.index)
        return first is not worker and not first.placed

    def start_host(self, worker: WorkerHandle, member: Membership | None) -> AnyHost:
        rig, recipe = self._rig, self._curve.recipe
        if rig.cluster:
            place = (member.rank, member.size) if member else None
            series = self._curve.number
            return rig.cluster.start_host(recipe, series, rig.origin_ns, self._on_message, place)
        fork, teach = self._preloader.take_fork(), self._preloader.wants_teacher
        host = HostProcess(
            recipe,
            list(dict.fromkeys([*([] if member else [worker.asked_device]), *recipe.devices])),
            self.rendezvous.fds,
            rig.reaper,
            self._on_message,
            member,
            weights_fd=self._weights_fd,
            fork=fork,
            teach=teach,
        )
        if teach:
            self._preloader.follow(host)
        return host

    def close(self) -> None:
        self.rendezvous.close()
        if self._weights_fd is not None:
            os.close(self._weights_fd)
