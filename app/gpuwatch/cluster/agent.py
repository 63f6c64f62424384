"""Runs on each node: starts its hosts, reads their rings and its sensors, and answers in batches.

Nodes have only Ray and the workload's libraries. Ray brings psutil, and the job brings pynvml.
"""

from __future__ import annotations

import os
import socket
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

from gpuwatch.engine.frames import Frame, HostOrder
from gpuwatch.engine.hosts import HostProcess
from gpuwatch.engine.reaping import Reaper
from gpuwatch.engine.ring_tap import RingTap
from gpuwatch.host.channel import Message
from gpuwatch.host.group import Membership
from gpuwatch.host.rendezvous import Rendezvous
from gpuwatch.host.ring import anonymous_file
from gpuwatch.records.cluster import HostReport, NodeBatch
from gpuwatch.records.readings import GpuReport
from gpuwatch.sensors.environment import describe_environment
from gpuwatch.sensors.gpus import GpuPoller
from gpuwatch.sensors.load import machine_usage
from gpuwatch.sensors.machine import MachineMeter
from gpuwatch.sensors.processes import HostMeter
from gpuwatch.sensors.threads import ThreadWatcher

_MACHINE_EVERY_S = 0.9
_TRACE_PART_BYTES = 2 << 20


@dataclass
class _Lodger:
    order: HostOrder
    sharers: tuple[int, str]  # the series and cards of those who may share its weights
    host: HostProcess
    tap: RingTap
    messages: list[Message] = field(default_factory=list)
    # One a batch: a whole trace could hold a batch up until the node passed for lost.
    in_parts: list[Message] = field(default_factory=list)
    tid: int = 0
    watched: bool = False
    trace_file: Path | None = None


class Agent:
    def __init__(self, address: str) -> None:
        self._address = address  # the node's, as Ray knows it
        self._reaper = Reaper()
        self._rendezvous = Rendezvous.create()
        self._lodgers: dict[int, _Lodger] = {}
        self._described = False
        self._unstarted: list[HostReport] = []
        self._listeners: dict[int, socket.socket] = {}
        self._weights_fds: dict[tuple[int, str], int] = {}
        self._hosts, self._threads, self._gpus = HostMeter(), ThreadWatcher(), GpuPoller()
        self._gpus.start()
        self._machine_meter = MachineMeter()
        self._machine = (time.monotonic(), self._machine_meter.read())

    async def listen(self, key: int) -> tuple[str, int]:
        """Where the other ranks will find rank 0, whose torch takes the socket over."""
        family = socket.AF_INET6 if ":" in self._address else socket.AF_INET
        listener = self._listeners[key] = socket.create_server((self._address, 0), family=family)
        return self._address, listener.getsockname()[1]

    async def exchange(self, orders: list[Frame]) -> NodeBatch:
        received_ns = time.monotonic_ns()
        reports = [self._report(key, lodger) for key, lodger in self._lodgers.items()]
        for order in orders:
            self._obey(order)
        reports, self._unstarted = reports + self._unstarted, []
        if time.monotonic() - self._machine[0] > _MACHINE_EVERY_S:
            self._machine = (time.monotonic(), self._machine_meter.read())
        return NodeBatch(
            machine=self._machine[1],
            usage=machine_usage(),
            gpus=self._gpus.latest() or GpuReport(),
            hosts=reports,
            environment=self._environment_once() if reports else None,
            received_ns=received_ns,
            sent_ns=time.monotonic_ns(),
        )

    def _environment_once(self) -> dict[str, Any] | None:
        if self._described or (gpus := self._gpus.latest()) is None:
            return None
        self._described = True
        return describe_environment(gpus)

    def _obey(self, order: Frame) -> None:
        match order:
            case ("start", key, *details):
                try:
                    self._start(key, *details)
                except OSError as error:
                    cause = f"No process could be started: {error}."
                    self._unstarted.append(HostReport(key=key, exit_cause=cause))
            case ("refresh",):
                self._hosts.refresh()
            case ("eager", eager):
                self._threads.set_eager(eager)
            case ("send", key, message) if key in self._lodgers:
                self._send(self._lodgers[key], message)
            case ("quit", key, grace_s) if key in self._lodgers:
                self._lodgers[key].host.quit(grace_s)
            case ("kill", key) if key in self._lodgers:
                self._lodgers[key].host.kill()
            case ("release", key) if key in self._lodgers:
                self._release(self._lodgers.pop(key))

    def _start(self, key: int, order: HostOrder, cards: str, meeting: tuple[str, int]) -> None:
        target = order.recipe.target
        if target.is_file:
            target = replace(target, source=str(Path(target.source).absolute()))
        recipe = replace(order.recipe, target=target, python=sys.executable)
        sharers = (order.series, cards)  # each sees its own card as cuda:0
        if recipe.shares_weights and sharers not in self._weights_fds:
            self._weights_fds[sharers] = anonymous_file("gpuwatch-weights")
        listener, member = self._listeners.pop(key, None), None
        if order.rank is not None:
            store_fd = listener.fileno() if listener else None
            member = Membership(order.rank, order.world_size, store_fd, meeting)
        host = HostProcess(
            recipe,
            recipe.devices,
            self._rendezvous.fds,
            self._reaper,
            lambda _, message: self._hear(key, message),
            member,
            weights_fd=self._weights_fds.get(sharers),
            variables={"CUDA_VISIBLE_DEVICES": cards, **self._gloo_interface()},
        )
        if listener:
            listener.close()
        tap = RingTap(host.ring_fd, host.new_ring_offset())
        self._lodgers[key] = _Lodger(order, sharers, host, tap)
        self._hosts.watch(host.pid)

    def _gloo_interface(self) -> dict[str, str]:
        """Left alone, gloo goes by the host name, which often leads to loopback."""
        for name, addresses in psutil.net_if_addrs().items():
            if any(each.address == self._address for each in addresses):
                return {"GLOO_SOCKET_IFNAME": os.environ.get("GLOO_SOCKET_IFNAME", name)}
        return {}

    def _send(self, lodger: _Lodger, message: Message) -> None:
        if message["kind"] == "trace":
            fd, message["path"] = tempfile.mkstemp(".json", "gpuwatch-trace-")
            os.close(fd)
            lodger.trace_file = Path(message["path"])
        lodger.host.send(message.pop("kind"), **message)

    def _hear(self, key: int, message: dict[str, Any]) -> None:
        lodger = self._lodgers[key]
        lodger.messages.append(message)
        if message["kind"] == "loaded":
            lodger.host.facts = message["facts"]
        elif message["kind"] == "started":
            lodger.tid = message["tid"]
        elif message["kind"] == "placed" and not lodger.watched:
            lodger.watched, span = True, message["facts"]["gil_span"]
            is_rank = lodger.order.rank is not None
            self._threads.watch(lodger.host.pid, lodger.tid, span and tuple(span), is_rank=is_rank)
        elif message["kind"] == "traced" and lodger.trace_file:
            data = lodger.trace_file.read_bytes()
            lodger.trace_file.unlink()
            for at in range(0, len(data), _TRACE_PART_BYTES):
                part = data[at : at + _TRACE_PART_BYTES]
                lodger.in_parts.append({"kind": "trace_part", "data": part})
            lodger.in_parts.append(lodger.messages.pop())

    def _report(self, key: int, lodger: _Lodger) -> HostReport:
        host = lodger.host
        # In this order, so that an ending comes with all that was said and done before it.
        exit_cause = host.exit_cause()
        host.receive()
        messages, lodger.messages = lodger.messages, []
        if lodger.in_parts:
            messages.append(lodger.in_parts.pop(0))
        return HostReport(
            key=key,
            pid=host.pid,
            messages=messages,
            ring=lodger.tap.copy(),
            lines=host.output.take_lines(last=exit_cause is not None),
            exit_cause=exit_cause,
            cpu_s=self._hosts.cpu_seconds(host.pid),
            memory_mib=self._hosts.memory_mib(host.pid),
            memory_read_ns=int(1e9 * (self._hosts.memory_read_at(host.pid) or 0.0)),
            usage=self._threads.usage(lodger.tid),
            wait=self._threads.present_wait(lodger.tid),
        )

    def _release(self, lodger: _Lodger) -> None:
        self._hosts.forget(lodger.host.pid)
        self._threads.forget(lodger.tid)
        lodger.tap.close()
        lodger.host.close()
        if lodger.trace_file:
            lodger.trace_file.unlink(missing_ok=True)
        in_use = {each.sharers for each in self._lodgers.values()}
        for sharers in self._weights_fds.keys() - in_use:
            os.close(self._weights_fds.pop(sharers))
