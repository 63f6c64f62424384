"""The gateway's line to one node: asks its agent for a batch a few times a second."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from typing import Any

from gpuwatch.analysis.clocks import ClockOffset
from gpuwatch.engine.frames import Frame
from gpuwatch.records.cluster import NodeBatch

_FIRST_EXCHANGES = 8  # only to measure the clock
_START_LIMIT_S = 120.0
_SILENCE_LIMIT_S = 10.0
_SHORTEST_REST_S = 0.05
_MANY_HOSTS = 128


def poll_period_s(hosts: int) -> float:
    """A whole number of them makes a second, so that every row covers the same time."""
    return 0.25 if hosts <= _MANY_HOSTS else 1.0


class NodeLine:
    def __init__(self, name: str, agent: Any, phase: float) -> None:
        """`phase`, from 0 to 1, spreads the nodes' batches over the period."""
        self.name = name
        self.agent = agent
        self.keys: set[int] = set()
        self._phase = phase
        self._orders: list[Frame] = []
        self._ordered = asyncio.Event()
        self._clock = ClockOffset()

    def order(self, order: Frame) -> None:
        self._orders.append(order)
        self._ordered.set()

    async def run(self, send: Callable[..., Awaitable[None]], hosts: Callable[[], int]) -> None:
        """Until the node fails to answer, which is raised."""
        for _ in range(_FIRST_EXCHANGES):
            await self._exchange([], _START_LIMIT_S)
        while True:
            self._ordered.clear()
            orders, self._orders = self._orders, []
            batch = await self._exchange(orders, _SILENCE_LIMIT_S)
            await send("batch", self.name, self._clock.at(time.monotonic_ns()), batch)
            period_s = poll_period_s(hosts())
            rest_s = period_s - (time.monotonic() - self._phase * period_s) % period_s
            await asyncio.sleep(min(rest_s, _SHORTEST_REST_S))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._ordered.wait(), max(0, rest_s - _SHORTEST_REST_S))

    async def _exchange(self, orders: list[Frame], limit_s: float) -> NodeBatch:
        sent_ns = time.monotonic_ns()
        batch: NodeBatch = await asyncio.wait_for(self.agent.exchange.remote(orders), limit_s)
        self._clock.add(sent_ns, batch.received_ns, batch.sent_ns, time.monotonic_ns())
        return batch
