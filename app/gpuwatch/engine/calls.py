"""Runs a function of ours in hosts of its own, so that this process never imports torch."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Callable, Mapping
from typing import Any

from gpuwatch.engine.hosts import HostProcess
from gpuwatch.engine.reaping import Reaper
from gpuwatch.engine.request import Recipe
from gpuwatch.errors import UsageError
from gpuwatch.host.channel import Message
from gpuwatch.host.group import Membership
from gpuwatch.host.rendezvous import Rendezvous
from gpuwatch.host.ring import anonymous_file

_POLL_S = 0.02


class CallError(Exception):
    """The function raised, or its host died. The message says which, in one line."""


async def call_in_hosts(
    recipe: Recipe,
    reaper: Reaper,
    function: str,
    arguments: Mapping[str, Any],
    on_value: Callable[[Any], None],
    *,
    ranks: int | None = None,
) -> None:
    """Run the generator `module:name(worker, **arguments)`, with the recipe's workload loaded.

    With `ranks`, it runs in each host of a process group, and rank 0's values are the ones
    given to `on_value`. A `UsageError` in a host is raised here. The hosts end with the call.
    """
    hosts: list[HostProcess] = []
    inbox: list[tuple[HostProcess, Message]] = []
    with contextlib.ExitStack() as stack:
        rendezvous, store_fd = Rendezvous.create(), anonymous_file("gpuwatch-group")
        stack.callback(rendezvous.close)
        stack.callback(os.close, store_fd)
        for rank in range(ranks or 1):
            member = Membership(rank, ranks, store_fd) if ranks else None
            host = HostProcess(
                recipe,
                recipe.devices,
                rendezvous.fds,
                reaper,
                lambda sender, said: inbox.append((sender, said)),
                member,
            )
            stack.callback(host.close)
            stack.callback(host.kill)
            host.send("call", function=function, arguments=arguments)
            hosts.append(host)
        at_work = set(hosts)
        while at_work:
            await asyncio.sleep(_POLL_S)
            deaths = [cause for host in hosts if host in at_work and (cause := host.exit_cause())]
            for host in hosts:
                host.receive()
            while inbox:
                host, message = inbox.pop(0)
                if message["kind"] == "yielded" and host is hosts[0]:
                    on_value(message["value"])
                elif message["kind"] == "returned":
                    at_work.discard(host)
                elif message["kind"] == "refused" and not deaths:  # a death is why peers raise
                    raise (UsageError if message["usage"] else CallError)(message["cause"])
            if deaths:
                raise CallError(deaths[0])
