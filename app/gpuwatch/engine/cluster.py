"""The engine's end of a cluster: its hosts, its nodes, and their readings."""

from __future__ import annotations

import asyncio
import itertools
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, cast

from gpuwatch.engine.cluster_options import ClusterRequest
from gpuwatch.engine.frames import Frame, HostOrder, pack
from gpuwatch.engine.gateway_link import GatewayLink
from gpuwatch.engine.reaping import Reaper
from gpuwatch.engine.remote_host import Node, RemoteHost
from gpuwatch.engine.request import Recipe
from gpuwatch.engine.shipment import Shipment
from gpuwatch.errors import UsageError
from gpuwatch.host.channel import Message
from gpuwatch.records.cluster import NodeBatch
from gpuwatch.records.evidence import MachineUsage, ThreadUsage
from gpuwatch.sensors.waits import Wait

_CONNECTION_LOST = "The connection to the cluster was lost. Start gpuwatch again."


class Cluster(asyncio.Protocol):
    def __init__(self, request: ClusterRequest, recipe: Recipe, reaper: Reaper) -> None:
        """Blocks until it is connected. Raises `UsageError` if it cannot be."""
        self.shipment = Shipment(recipe)
        self._link = GatewayLink(request.address, self.shipment, reaper)
        self.facts = self._link.facts
        self.hosts: dict[int, RemoteHost] = {}
        self.gpus_each = min(1.0, self.facts["gpus"]) if request.gpus is None else request.gpus
        if self.gpus_each and not self.facts["gpus"]:
            self._link.close()
            raise UsageError(
                "--ray: the cluster has no GPU. Use --device cpu, or add a node with one."
            )
        self.environment: dict[str, Any] | None = None  # of the first node to hold a worker
        self._cpus_each = request.cpus
        self._nodes: dict[str, Node] = {}
        self._keys = itertools.count(1)
        self._transport: asyncio.Transport | None = None

    async def listen(self) -> None:
        loop = asyncio.get_running_loop()
        self._transport, _ = await loop.create_unix_connection(lambda: self, sock=self._link.socket)

    def start_host(
        self,
        recipe: Recipe,
        series: int,
        origin_ns: int,
        on_message: Callable[[RemoteHost, Message], None],
        place_in_group: tuple[int, int] | None,
    ) -> RemoteHost:
        rank, world_size = place_in_group or (None, 1)
        order = HostOrder(
            recipe=replace(recipe, target=self.shipment.on_a_node(recipe.target)),
            series=series,
            cpus=self._cpus_each,
            gpus=self.gpus_each if rank is None else math.ceil(self.gpus_each),
            rank=rank,
            world_size=world_size,
        )
        host = RemoteHost(next(self._keys), origin_ns, self.order, on_message)
        host.lost = None if self._transport else _CONNECTION_LOST
        self.hosts[host.pid] = host
        self.order("start", host.pid, order)
        return host

    def order(self, *frame: Any) -> None:
        if frame[0] == "release":
            self.hosts.pop(frame[1], None)
        if self._transport:
            self._transport.write(pack(*frame))

    def data_received(self, data: bytes) -> None:
        for frame in self._link.unpacker.feed(data):
            self._hear(frame)

    def _hear(self, frame: Frame) -> None:
        match frame:
            case ("batch", name, offset_ns, batch):
                self._on_batch(name, offset_ns, batch)
            case ("waiting", keys, text):
                for host in self._known(keys):
                    host.hear({"kind": "waiting", "text": text})
            case ("lost", name, keys, cause):
                self._nodes.pop(name, None)
                for host in self._known(keys):
                    host.lost = cause

    def _on_batch(self, name: str, offset_ns: int, batch: NodeBatch) -> None:
        node = self._nodes.setdefault(name, Node(name, batch))
        self.environment = self.environment or batch.environment
        node.latest, node.offset_ns = batch, offset_ns
        for report in batch.hosts:
            if host := self.hosts.get(report.key):
                host.take(node, report)

    def _known(self, keys: Iterable[int]) -> list[RemoteHost]:
        return [self.hosts[key] for key in keys if key in self.hosts]

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        self._hear(("lost", None, list(self.hosts), _CONNECTION_LOST))

    def stop_listening(self) -> None:
        if self._transport:
            self._transport.abort()

    def close(self) -> None:
        self._link.close()


class ClusterMeters:
    """Answers as `HostMeter` and `ThreadWatcher` do, from what the nodes' own have read."""

    def __init__(self, cluster: Cluster, origin_ns: int) -> None:
        self._cluster = cluster
        self._hosts = cluster.hosts
        self._origin_ns = origin_ns

    def watch(self, *_: object, **__: object) -> None:
        """A node watches all its hosts."""

    forget = close = watch

    def refresh(self) -> None:
        self._cluster.order("refresh")

    def set_eager(self, eager: bool) -> None:
        self._cluster.order("eager", eager)

    def cpu_seconds(self, pid: int) -> float | None:
        host = self._hosts.get(pid)
        return host.cpu_seconds(time.monotonic_ns() - self._origin_ns) if host else None

    def restart_peak(self, pid: int) -> None:
        """A node sends only its readings, so the peak is the most of those."""

    def peak_mib(self, pid: int) -> float | None:
        return self.memory_mib(pid)

    def memory_mib(self, pid: int, since: float = -math.inf) -> float | None:
        host = self._hosts.get(pid)
        if host is None or host.node is None:
            return None
        read_at = (host.report.memory_read_ns - host.node.offset_ns) / 1e9
        return host.report.memory_mib if read_at >= since else None

    def usage(self, tid: int) -> ThreadUsage:
        return self._hosts[tid].report.usage if tid in self._hosts else ThreadUsage()

    def present_wait(self, tid: int) -> Wait | None:
        return cast("Wait | None", self._hosts[tid].report.wait) if tid in self._hosts else None


def usage_of(nodes: Iterable[Node]) -> MachineUsage:
    """As if they were one machine."""
    usages = [node.latest.usage for node in nodes]

    def total(name: str) -> Any:
        values = [getattr(each, name) for each in usages]
        return None if None in values else sum(values)

    return MachineUsage(
        **{name: total(name) for name in vars(MachineUsage())}
        | {"seconds": total("seconds") / len(usages)}
    )
