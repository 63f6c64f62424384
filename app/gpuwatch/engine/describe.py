"""Asks a host of its own what a workload takes, so that this process never imports it."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from gpuwatch.engine.hosts import HostProcess
from gpuwatch.engine.reaping import Reaper
from gpuwatch.engine.request import Recipe
from gpuwatch.errors import UsageError
from gpuwatch.host.channel import Message
from gpuwatch.host.rendezvous import Rendezvous
from gpuwatch.records.workloads import Description

_POLL_S = 0.005


async def describe(recipe: Recipe, reaper: Reaper) -> Description:
    messages: list[Message] = []
    rendezvous = Rendezvous.create()
    try:
        host = HostProcess(
            recipe, recipe.devices, rendezvous.fds, reaper, lambda _, said: messages.append(said)
        )
    finally:
        rendezvous.close()
    try:
        while not messages and not (cause := host.exit_cause()):
            await asyncio.sleep(_POLL_S)
        host.receive()
    finally:
        host.kill()
        host.close()
    label = recipe.target.label
    if not messages:
        raise UsageError(f"{label} could not be loaded. {cause}")
    if (answer := messages[0])["kind"] == "refused":
        prefix = "" if answer["usage"] else f"{label} could not be loaded. "
        raise UsageError(prefix + answer["cause"])
    return Description.from_json(answer["description"])


def describe_all(recipes: Sequence[Recipe]) -> list[Description | UsageError]:
    """For commands that run no session. One that fails to load does not spoil the others."""

    async def one(recipe: Recipe) -> Description | UsageError:
        try:
            return await describe(recipe, reaper)
        except UsageError as error:
            return error

    async def each() -> list[Description | UsageError]:
        return await asyncio.gather(*map(one, recipes))

    reaper = Reaper()
    try:
        return asyncio.run(each())
    finally:
        reaper.close()
