"""Puts the driver, each interpreter and each device to the test. Nothing is written to disk."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from gpuwatch.engine import findings
from gpuwatch.engine.calls import CallError, call_in_hosts
from gpuwatch.engine.catalog import Target
from gpuwatch.engine.request import Recipe
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.trials import run_trials
from gpuwatch.errors import UsageError
from gpuwatch.records.checks import Check
from gpuwatch.records.readings import GpuReport
from gpuwatch.sensors.gpus import NO_ANSWER, WAKING_S

PATIENCE_S = 120.0  # torch can take a minute to load from a network disk
_MODULE = "gpuwatch_workloads.support.self_test"
_POLL_S = 0.05
_SECOND_SAMPLE_S = 0.75  # which GPM needs


async def first_report(rig: Rig) -> GpuReport:
    """What the driver says, once it has had time to say it."""
    while True:
        report = rig.gpu_poller.latest()
        if report and (_is_final(report) or rig.elapsed_s() > WAKING_S):
            break
        await asyncio.sleep(_POLL_S)
    if report.gpus:
        await asyncio.sleep(_SECOND_SAMPLE_S)
    return rig.gpus()


def _is_final(report: GpuReport) -> bool:
    return report.problem != NO_ANSWER and all(gpu.status != "stale" for gpu in report.gpus)


async def check_python(rig: Rig, python: str) -> AsyncIterator[Check]:
    target = Target("doctor", _MODULE, "known_step")
    recipe = Recipe(target=target, python=python)
    (trial,) = await run_trials(rig, replace(recipe, devices=("cpu",)), PATIENCE_S)
    yield findings.timing_check(trial, PATIENCE_S)
    facts, failure = await _survey(rig, recipe)
    yield findings.torch_check(facts, failure, rig.gpus())
    if cards := tuple(f"cuda:{index}" for index in range(facts.get("cards", 0))):
        for trial in await run_trials(rig, replace(recipe, devices=cards), PATIENCE_S):
            yield findings.timing_check(trial, PATIENCE_S)
            yield findings.card_check(trial, rig.gpus(), rocm=bool(facts["rocm"]))
    for kind in facts.get("others", ()):
        yield Check(f"{kind} timing", "skipped", "There is no step of known length for it.")


async def _survey(rig: Rig, recipe: Recipe) -> tuple[dict[str, Any], str | None]:
    facts: dict[str, Any] = {}
    try:
        async with asyncio.timeout(PATIENCE_S):
            await call_in_hosts(recipe, rig.reaper, f"{_MODULE}:survey", {}, facts.update)
    except (CallError, UsageError) as error:
        return facts, f"{str(error).rstrip('.')}."
    except TimeoutError:
        return facts, f"There was no answer in {PATIENCE_S:.0f} s."
    return facts, None
