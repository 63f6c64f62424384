"""The wording of each verdict: evidence that follows "Limited by ...: ", and one thing to try."""

from __future__ import annotations

from dataclasses import replace

from gpuwatch.analysis.added_time import Cause, Growth, Observed
from gpuwatch.analysis.nouns import worker_noun, workers_of
from gpuwatch.figures import counted, figure, percent
from gpuwatch.records.cluster import NO_ROOM
from gpuwatch.records.results import Limit, LimitKind, Point, Series

_QUIETER = "Measure again on a quieter machine."
_USE_LOOP = "Measure with --load loop to find the limit."
_CAUSES: dict[Cause, str] = {
    "work": "computing",
    "core": "core waits",
    "gil": "the GIL",
    "device": "the device",
    "lock": "locks",
    "communication": "communication",
    "other": "sleep or I/O",
}


def still_scaling(series: Series, before: Point, after: Point, seen: Observed | None) -> Limit:
    ratio = (after.items_per_s or 0.0) / (before.items_per_s or 1.0)
    count = workers_of(series, after.workers)
    evidence = f"{count} give {_times(ratio)} the throughput of {before.workers}"
    cores = seen.evidence.machine.cores if seen and not seen.evidence.on_gpu else None
    if seen and cores and seen.used_cores >= 0.9 * cores:
        evidence += f", but now fill {counted(cores, 'core')}"
    elif seen and seen.used_cores >= 0.5:
        evidence += _foreign(seen)
    if seen and seen.crowded:
        return _limit("none", evidence, _QUIETER)
    return _limit("none", evidence, f"Try {workers_of(series, 2 * after.workers)}.")


def gil(series: Series, growth: Growth) -> Limit:
    top = growth.top
    evidence = (
        f"{workers_of(series, top.workers)} wait for it {_share(top.shares['gil'])} of the time"
    )
    if not top.crowded and growth.cpu_per_step_ratio >= 1.5 and top.switches_per_s > 1000:
        evidence += (
            f", and passing it around takes {_times(growth.cpu_per_step_ratio)} the CPU per step"
        )
    return _limit("gil", evidence + _foreign(top), _gil_advice(series))


def gil_inferred(series: Series, growth: Growth) -> Limit:
    change = f"from {growth.base.switches_per_step:,.0f} to {growth.top.switches_per_step:,.0f}"
    evidence = f"context switches rose {change} a step (inferred: this system hides the waits)"
    return _limit("gil", evidence, _gil_advice(series))


def lock(series: Series, growth: Growth) -> Limit:
    top = growth.top
    waited = _share(top.shares["lock"])
    evidence = f"{workers_of(series, top.workers)} wait on a lock or queue {waited} of the time"
    advice = "Hold the lock for less of the step, or give each worker its own resource."
    return _limit("lock", evidence + _foreign(top), advice)


def communication(series: Series, top: Observed) -> Limit:
    waited = _share(top.shares["communication"])
    evidence = f"{workers_of(series, top.workers)} spend {waited} of the time in collectives"
    advice = "Give each rank more work per collective: a larger batch, or fewer ranks."
    if (rank := top.point.straggler_rank) is not None:
        evidence = f"{workers_of(series, top.workers)} wait {waited} of the time, for rank {rank}"
        advice = f"Find what slows rank {rank}, or share the work out evenly."
    return _limit("communication", evidence + _foreign(top), advice)


def undivided(series: Series, growth: Growth) -> Limit:
    count, cost = workers_of(series, growth.top.workers), _times(1 / growth.efficiency)
    evidence = (
        f"{count} together spend {cost} the time on an item that {growth.base.workers} did, "
        "and not in collectives"
    )
    advice = "Split more of the step between the ranks, and count the whole group's items."
    return _limit("unknown", evidence + _foreign(growth.top), advice)


def full_cores(series: Series, top: Observed, cores: int) -> Limit:
    used = figure(min(top.used_cores, cores))
    evidence = f"{workers_of(series, top.workers)} use {used} of {counted(cores, 'core')}"
    if top.split.core >= 0.05:
        evidence += f" and wait for one {_share(top.split.core)} of the time"
    return _limit(
        "cpu", evidence + _foreign(top), "Use a machine with more cores, or make the step cheaper."
    )


def core_queue(series: Series, top: Observed) -> Limit:
    evidence = (
        f"{workers_of(series, top.workers)} wait for a core {_share(top.split.core)} of the time"
    )
    evidence += f" while using {figure(top.used_cores)} cores"
    return _limit("cpu", evidence, "Give the workers more cores: check their affinity and quota.")


def quota(top: Observed, quota_cores: float) -> Limit:
    machine = top.evidence.machine
    evidence = f"workers use {figure(top.used_cores)} cores of a quota of {quota_cores:g}"
    if machine.quota_periods and machine.throttled_periods:
        throttled = _share(machine.throttled_periods / machine.quota_periods)
        evidence += f", and are throttled in {throttled} of its periods"
    return _limit("cpu", evidence, "Raise the container's CPU limit.")


def oversubscribed(top: Observed, threads_each: int, cores: int) -> Limit:
    threads = f"{top.workers} workers × {threads_each} intra-op threads"
    evidence = f"{threads} compete for {counted(cores, 'core')}"
    advice = f"Keep workers × intra-op threads (--intra-op, OMP_NUM_THREADS) within {cores}."
    return _limit("cpu", evidence + _foreign(top), advice)


def other_programs(top: Observed, kind: LimitKind = "cpu") -> Limit:
    evidence = f"other programs take {top.foreign_cores:.1f} cores"
    if top.split.core >= 0.05:
        evidence += f"; {top.workers} workers wait {_share(top.split.core)} of the time for one"
        contended: Cause = "gil" if top.shares["gil"] >= top.shares["lock"] else "lock"
        if top.shares[contended] >= 0.05:
            evidence += f", {_share(top.shares[contended])} for {_CAUSES[contended]}"
    return _limit(kind, evidence, _QUIETER)


def memory(series: Series, growth: Growth) -> Limit:
    cost, count = _times(growth.cpu_per_step_ratio), workers_of(series, growth.top.workers)
    evidence = f"a step takes {cost} the CPU time with {count} as with {growth.base.workers}"
    advice = "Move less data per step (smaller dtype, larger batch): cores share caches and memory."
    return _limit("memory", evidence, advice)


def gpu(series: Series, top: Observed) -> Limit:
    evidence = (
        f"{workers_of(series, top.workers)} wait for it {_share(top.split.device)} of the time"
    )
    if top.point.gpu_util_pct is not None:
        evidence += f", and it is {percent(top.point.gpu_util_pct)} busy"
    if series.mode == "process":
        return _limit("gpu", evidence, "Try threads or MPS: processes take turns on a card.")
    return _limit("gpu", evidence, "Try a smaller dtype, or another card.")


def throttle(top: Observed) -> Limit:
    slowed = _share(top.evidence.gpu_throttled_readings / max(top.evidence.gpu_readings, 1))
    waited = _share(top.split.device)
    evidence = (
        f"the GPU's clock is cut in {slowed} of readings; workers wait for it {waited} of the time"
    )
    return _limit("throttle", evidence, "Check the card's power limit and cooling.")


def idle_gpu(top: Observed) -> Limit:
    waited, busy = _share(top.split.device), percent(top.point.gpu_util_pct)
    evidence = f"workers wait for the GPU {waited} of the time, yet it is only {busy} busy"
    return _limit("unknown", evidence, "Look for copies between the host and the card.")


def mixed(series: Series, growth: Growth) -> Limit:
    added = growth.added()
    cause = max(added, key=lambda each: added[each])
    evidence = f"steps take {_times(1 / growth.efficiency)} as long"
    if series.mode == "rank":  # its steps may well have become shorter
        evidence = f"the ranks spend {_times(1 / growth.efficiency)} the time on an item"
    if growth.top.crowded or growth.base.crowded:
        crowded = growth.top if growth.top.crowded else growth.base
        return _limit("unknown", evidence + _foreign(crowded), _QUIETER)
    evidence += f", with no sure cause; most was added by {_CAUSES[cause]}"
    return _limit("unknown", evidence, "Measure for longer, and with more workers.")


def outside_wait(growth: Growth) -> Limit:
    evidence = f"steps take {_times(1 / growth.efficiency)} as long, mostly in sleep or I/O"
    advice = "Check the disk, server or polled lock that the step waits for."
    return _limit("unknown", evidence + _foreign(growth.top), advice)


def helpers() -> Limit:
    evidence = "workers wait for helper threads or processes, whose own waits are not observed"
    return _limit("unknown", evidence, "Measure the helpers' function as the step.")


def hidden(series: Series, top: Observed) -> Limit:
    evidence = f"workers wait {_share(top.split.other)} of the time, and this system hides on what"
    if series.mode == "thread" and series.gil is not False:
        return _limit("unknown", evidence, "Try processes, in case it is the GIL.")
    return _limit("unknown", evidence, "Measure on Linux, outside any sandbox.")


def not_observed() -> Limit:
    evidence = "throughput levels off, but where the workers' time goes was not observed"
    return _limit("unknown", evidence, "Measure it with gpuwatch on Linux, outside any sandbox.")


def too_few_counts() -> Limit:
    evidence = "it takes two worker counts to compare"
    return _limit("unknown", evidence, "Measure another count.")


def before_failure(series: Series, limit: Limit, failed: Point) -> Limit:
    """More workers are no advice where more have failed."""
    count = workers_of(series, failed.workers)
    if NO_ROOM in (failed.error or ""):
        remedy = "add a node, or lower --ray-cpus or --ray-gpus"
        return replace(limit, advice=f"The cluster has no room for {count}: {remedy}.")
    return replace(limit, advice=f"Find out why {count} failed.")


def in_own_terms(series: Series, limit: Limit) -> Limit:
    """The verdicts that hold for any mode speak of workers."""
    evidence, advice = (
        text.replace("worker", worker_noun(series)) for text in (limit.evidence, limit.advice)
    )
    return replace(limit, evidence=evidence, advice=advice)


def counts_too_close(first: Point, last: Point) -> Limit:
    evidence = f"{first.workers} and {last.workers} workers are too close to compare"
    return _limit("unknown", evidence, f"Try {2 * last.workers} workers.")


def taking_turns() -> Limit:
    return _limit("unknown", "a serial load runs one worker at a time", _USE_LOOP)


def waiting_for_the_round() -> Limit:
    evidence = "waits within a step cannot be told from the wait for the next round"
    return _limit("unknown", evidence, _USE_LOOP)


def keeping_up(series: Series, point: Point) -> Limit:
    evidence = f"from {workers_of(series, point.workers)} up, the arrival rate sets the throughput"
    return _limit("unknown", evidence, _USE_LOOP)


def _limit(kind: LimitKind, evidence: str, advice: str) -> Limit:
    return Limit(kind=kind, evidence=f"{evidence}.", advice=advice)


def _gil_advice(series: Series) -> str:
    if series.mode == "thread":
        return "Try processes."
    return "Move the step's own threads into processes."


def _foreign(seen: Observed) -> str:
    return f"; other programs take {seen.foreign_cores:.1f} cores" if seen.crowded else ""


def _share(share: float) -> str:
    return percent(100 * share)


def _times(ratio: float) -> str:
    return f"{ratio:.1f}×"
