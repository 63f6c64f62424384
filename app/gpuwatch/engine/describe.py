"""Asks a host of its own what a workload takes, so that this process never imports it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from typing import TypeVar

from gpuwatch.engine.calls import CallError, call_in_hosts
from gpuwatch.engine.catalog import Target, registered
from gpuwatch.engine.hosts import HostProcess
from gpuwatch.engine.reaping import Reaper
from gpuwatch.engine.request import Recipe
from gpuwatch.errors import UsageError
from gpuwatch.host.channel import Message
from gpuwatch.host.rendezvous import Rendezvous
from gpuwatch.records.workloads import Description

Outcome = Description | UsageError

_Result = TypeVar("_Result")
_POLL_S = 0.005
_PLUG_IN_PATIENCE_S = 30.0
_BUILT_IN_PACKAGE = "gpuwatch_workloads."
_DESCRIBE_EACH = "gpuwatch.host.describing:describe_each"
_NO_WORKLOAD = Target("gpuwatch", "os", "getpid")  # a host starts by loading one


async def describe(recipe: Recipe, reaper: Reaper) -> Description:
    messages: list[Message] = []
    rendezvous = Rendezvous.create()
    try:
        host = HostProcess(
            recipe, recipe.devices, rendezvous.fds, reaper, lambda _, said: messages.append(said)
        )
    except OSError as error:
        raise UsageError(f"No process could be started to load it: {error}.") from None
    finally:
        rendezvous.close()
    try:
        while not messages and not (cause := host.exit_cause()):
            await asyncio.sleep(_POLL_S)
        host.receive()
    finally:
        host.kill()
        host.close()
    if not messages:
        raise UsageError(f"{recipe.target.label} could not be loaded. {cause}")
    if isinstance(outcome := _read(recipe.target, messages[0]), UsageError):
        raise outcome
    return outcome


async def describe_registered(recipe: Recipe, reaper: Reaper) -> dict[str, Outcome]:
    """The built-in and plug-in workloads by name, as the recipe's interpreter sees them."""
    targets = registered()
    plain = Recipe(target=_NO_WORKLOAD, python=recipe.python)
    # Ours import nothing heavy. A plug-in may be slow or crash, so each gets a host of its own.
    ours = [each for each in targets.values() if each.source.startswith(_BUILT_IN_PACKAGE)]
    theirs = [each for each in targets.values() if each not in ours]
    built_in, plug_ins = await asyncio.gather(
        _describe_together(plain, ours, reaper),
        asyncio.gather(*(_describe_plug_in(replace(plain, target=t), reaper) for t in theirs)),
    )
    outcomes = dict(zip([*ours, *theirs], [*built_in, *plug_ins], strict=True))
    return {name: outcomes[target] for name, target in targets.items()}


def describe_all(recipes: Sequence[Recipe]) -> list[Outcome]:
    """For commands that run no session. One that fails to load does not spoil the others."""

    async def each(reaper: Reaper) -> list[Outcome]:
        return await asyncio.gather(*(_outcome(recipe, reaper) for recipe in recipes))

    return _without_session(each)


def list_registered() -> dict[str, Outcome]:
    return _without_session(lambda reaper: describe_registered(Recipe(target=_NO_WORKLOAD), reaper))


def _without_session(job: Callable[[Reaper], Coroutine[None, None, _Result]]) -> _Result:
    reaper = Reaper()
    try:
        return asyncio.run(job(reaper))
    finally:
        reaper.close()


async def _describe_together(
    recipe: Recipe, targets: Sequence[Target], reaper: Reaper
) -> list[Outcome]:
    answers: list[Message] = []
    arguments = {"targets": [(each.source, each.name) for each in targets]}
    try:
        await call_in_hosts(recipe, reaper, _DESCRIBE_EACH, arguments, answers.append)
    except (CallError, UsageError, OSError) as error:
        answers += [{"kind": "refused", "usage": False, "cause": str(error)}] * len(targets)
    return list(map(_read, targets, answers))


async def _describe_plug_in(recipe: Recipe, reaper: Reaper) -> Outcome:
    try:
        return await asyncio.wait_for(_outcome(recipe, reaper), _PLUG_IN_PATIENCE_S)
    except TimeoutError:
        label = recipe.target.label
        return UsageError(
            f"{label} was still loading after {_PLUG_IN_PATIENCE_S:g} s. "
            f"'gpuwatch list {label}' waits for it."
        )


async def _outcome(recipe: Recipe, reaper: Reaper) -> Outcome:
    try:
        return await describe(recipe, reaper)
    except UsageError as error:
        return error


def _read(target: Target, answer: Message) -> Outcome:
    if answer["kind"] == "refused":
        prefix = "" if answer["usage"] else f"{target.label} could not be loaded. "
        return UsageError(prefix + answer["cause"])
    return Description.from_json(answer["description"])
