"""The process that is the cluster's driver: has Ray place the hosts, and relays for the engine."""

from __future__ import annotations

import asyncio
import os
import socket
import sys
from collections import Counter
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

from gpuwatch.cluster.agent import Agent
from gpuwatch.cluster.joining import ClientServerError, join
from gpuwatch.cluster.node_line import NodeLine
from gpuwatch.engine.frames import Frame, HostOrder, Unpacker, pack
from gpuwatch.errors import UsageError
from gpuwatch.records.cluster import NO_ROOM

_NO_ROOM_AFTER_S = 2.0
_GOLDEN_RATIO = 0.618  # its multiples spread evenly, however many there are


class Claim:
    """Holds one host's share of a node. Only an actor is told which cards it was given."""

    def where(self) -> tuple[str, str]:
        cards = ",".join(map(str, ray.get_gpu_ids()))
        return ray.get_runtime_context().get_node_id(), cards


@dataclass(eq=False)
class _Booking:
    """A placement group: one process worker, or all ranks."""

    orders: dict[int, HostOrder] = field(default_factory=dict)
    held: list[Frame] = field(default_factory=list)  # orders for hosts that are not placed yet
    released: set[int] = field(default_factory=set)
    placing: asyncio.Task[None] | None = None
    group: Any = None
    claims: list[Any] = field(default_factory=list)


class Gateway:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._bookings: dict[int, _Booking] = {}
        self._gathering = _Booking()
        self._lines: dict[str, NodeLine] = {}  # by node id
        self._line_of: dict[int, NodeLine] = {}
        self._eager = False
        self._tasks: set[asyncio.Task[None]] = set()

    def obey(self, frame: Frame) -> None:
        match frame:
            case ("start", key, order):
                booking = self._bookings[key] = self._gathering
                booking.orders[key] = order
                if len(booking.orders) == order.world_size:
                    booking.placing, self._gathering = self._spawn(self._place(booking)), _Booking()
            case ("refresh",) | ("eager", _):
                self._eager = frame[-1] if frame[0] == "eager" else self._eager
                for line in self._lines.values():
                    line.order(frame)
            case (kind, key, *_) if key in self._bookings:
                if key in self._line_of:
                    self._line_of[key].order(frame)
                else:
                    self._bookings[key].held.append(frame)
                if kind == "release":
                    self._release(key)

    def _release(self, key: int) -> None:
        booking = self._bookings.pop(key)
        booking.released.add(key)
        if line := self._line_of.pop(key, None):
            line.keys.discard(key)
        if booking.placing:
            booking.placing.cancel()
        if booking.group and booking.released == set(booking.orders):
            remove_placement_group(booking.group)

    async def _place(self, booking: _Booking) -> None:
        keys = list(booking.orders)
        try:
            spots = await self._claim(booking)
            lines = [self._line_to(node_id) for node_id, _ in spots]
            is_group = booking.orders[keys[0]].rank is not None
            meeting = await lines[0].agent.listen.remote(keys[0]) if is_group else None
            if gone := [line.name for line in lines if line not in self._lines.values()]:
                raise ConnectionError(f"node {gone[0]} was lost.")
        except Exception as error:
            await self._send("lost", None, keys, f"Ray could not start it: {_first_line(error)}")
            return
        for key, line, (_, cards) in zip(keys, lines, spots, strict=True):
            self._line_of[key] = line
            line.keys.add(key)
            line.order(("start", key, booking.orders[key], cards, meeting))
        for frame in booking.held:
            self._line_of[frame[1]].order(frame)

    async def _claim(self, booking: _Booking) -> list[tuple[str, str]]:
        keys, order = list(booking.orders), next(iter(booking.orders.values()))
        bundle = {"CPU": order.cpus} | ({"GPU": order.gpus} if order.gpus else {})
        group = booking.group = placement_group([bundle] * len(keys), strategy="PACK")
        ready = asyncio.ensure_future(group.ready())
        while not (await asyncio.wait([ready], timeout=_NO_ROOM_AFTER_S))[0]:
            if ray.util.placement_group_table(group)["state"] == "PENDING":
                each = " and ".join(f"{amount:g} {kind}" for kind, amount in bundle.items())
                times = f"{len(keys)} × " * (len(keys) > 1)
                await self._send("waiting", keys, f"{NO_ROOM} for {times}{each}")
                await ready
                await self._send("waiting", keys, None)
        booking.claims = [
            _CLAIM.options(
                num_cpus=order.cpus,
                num_gpus=order.gpus,
                scheduling_strategy=PlacementGroupSchedulingStrategy(group, at),
            ).remote()
            for at in range(len(keys))
        ]
        return [*await asyncio.gather(*(claim.where.remote() for claim in booking.claims))]

    def _line_to(self, node_id: str) -> NodeLine:
        if node_id not in self._lines:
            nodes = {node["NodeID"]: node for node in ray.nodes()}
            host_names = Counter(node["NodeManagerHostname"] for node in nodes.values())
            name = nodes[node_id]["NodeManagerHostname"]
            name = f"{name}-{node_id[:4]}" if host_names[name] > 1 else name
            here = NodeAffinitySchedulingStrategy(node_id, soft=False)
            agent = _AGENT.options(num_cpus=0, scheduling_strategy=here).remote(
                nodes[node_id]["NodeManagerAddress"]
            )
            phase = len(self._lines) * _GOLDEN_RATIO % 1
            line = self._lines[node_id] = NodeLine(name, agent, phase)
            line.order(("eager", self._eager))
            self._spawn(self._keep_line(node_id, line))
        return self._lines[node_id]

    async def _keep_line(self, node_id: str, line: NodeLine) -> None:
        try:
            await line.run(self._send, lambda: len(self._line_of))
        except Exception as error:
            del self._lines[node_id]
            # Only an error of the agent's own says more than that the node has gone.
            why = _first_line(error) if hasattr(error, "traceback_str") else "it stopped answering."
            await self._send("lost", line.name, list(line.keys), f"Lost node {line.name}: {why}")
            ray.kill(line.agent)

    async def _send(self, *frame: Any) -> None:
        self._writer.write(pack(*frame))
        await self._writer.drain()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


_CLAIM: Any = ray.remote(Claim)
_AGENT: Any = ray.remote(Agent)


def _first_line(error: Exception) -> str:
    cause = getattr(error, "cause", None) or error  # Ray wraps what was raised on the node
    return str(cause).strip().partition("\n")[0][:300] or type(cause).__name__


async def _serve(link: socket.socket, unpacker: Unpacker) -> None:
    reader, writer = await asyncio.open_unix_connection(sock=link)
    gateway = Gateway(writer)
    while data := await reader.read(1 << 16):
        for frame in unpacker.feed(data):
            gateway.obey(frame)


def main(link: socket.socket) -> None:
    unpacker, frames = Unpacker(), list[Frame]()
    while not frames and (data := link.recv(1 << 16)):
        frames = unpacker.feed(data)
    _, address, folder = frames[0]
    try:
        facts = join(address, folder)
    except UsageError as error:
        link.sendall(pack("refused", str(error), isinstance(error, ClientServerError)))
    else:
        link.sendall(pack("connected", facts))
        asyncio.run(_serve(link, unpacker))


if __name__ == "__main__":
    try:
        main(socket.socket(fileno=int(sys.argv[1])))
    finally:
        os._exit(0)  # Ray's own clean-up may wait for a cluster that is gone
