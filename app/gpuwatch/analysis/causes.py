"""The rules that turn the time added to a step into a limit."""

from __future__ import annotations

import math

from gpuwatch.analysis import verdicts
from gpuwatch.analysis.added_time import Cause, Growth
from gpuwatch.records.results import Limit, Series

_FULL = 0.9  # of the cores or the quota; the rest is lost to scheduling and to gpuwatch itself
_BUSY_GPU_PCT = 70
_NOTABLE_SHARE = 0.05  # less is within the error of a few hundred samples
# A thread that waits for the GIL wakes every 5 ms to ask for it. One on a lock sleeps through.
_GIL_WAKES_PER_S = 150


def find_cause(series: Series, growth: Growth) -> Limit:
    """Why the larger count of `growth` gives less than it ideally would."""
    added = growth.added()
    total = sum(added.values())
    if series.load == "rounds":  # these hold the wait at our own barrier
        added["lock"] = added["other"] = 0.0
    cause = max(added, key=lambda each: added[each])

    if cause == "device" and added[cause] >= total / 2:
        return _device_limit(series, growth)
    if series.mode == "rank" and added[cause] >= total / 2 and _has_a_core_each(series, growth):
        # Collectives compute too, and may be what fills the cores.
        if cause == "communication":
            return verdicts.communication(series, growth.top)
        if cause in ("work", "other"):
            return verdicts.undivided(series, growth)
    # With every core at real work, no other cure would help, whatever the threads queue on.
    if limit := _capacity_limit(series, growth, cause):
        return limit
    if _gil_by_switches(series, growth):
        return verdicts.gil_inferred(series, growth)
    if not growth.top.sampled and added["other"] > added[cause] / 4:
        return verdicts.hidden(series, growth.top)
    if growth.top.crowded and cause in ("core", "gil"):
        # Other programs stretch core waits, and the queue behind any thread that they preempt.
        # That queue is the workload's own limit only if it is long and lets one thread through.
        cause = "gil" if added["gil"] >= added["lock"] else "lock"
        one_at_a_time = growth.productive_cores <= 1 / _FULL
        if added[cause] < growth.top.split.core / 2 or (cause == "gil" and not one_at_a_time):
            # Left with one core, a workload that could use more looks like one that could not.
            in_doubt = one_at_a_time and added[cause] >= _NOTABLE_SHARE
            return verdicts.other_programs(growth.top, "unknown" if in_doubt else "cpu")
        total -= added["core"]
    if series.load == "rounds" and added[cause] < total / 3:
        return verdicts.waiting_for_the_round()
    if series.load != "rounds" and added[cause] < total / 2:
        return verdicts.mixed(series, growth)
    return _dominant_limit(series, growth, cause)


def _has_a_core_each(series: Series, growth: Growth) -> bool:
    """Ranks that sleep or wait for a card need none. Others wait for a peer that has none."""
    top, machine = growth.top, growth.top.evidence.machine
    cores = min(machine.cores or math.inf, machine.quota_cores or math.inf)
    return top.workers * (series.intra_op or 1) <= cores or top.used_cores < cores / 2


def _dominant_limit(series: Series, growth: Growth, cause: Cause) -> Limit:
    if cause == "communication":
        if _has_a_core_each(series, growth):
            return verdicts.communication(series, growth.top)
        return verdicts.core_queue(series, growth.top)
    if cause == "gil":
        return verdicts.gil(series, growth)
    if cause == "core":
        return verdicts.core_queue(series, growth.top)
    if cause == "device":
        return _device_limit(series, growth)
    if cause == "work":
        return (
            _costlier_work(series, growth)
            if _work_slowed(growth)
            else verdicts.mixed(series, growth)
        )
    if _waits_for_helpers(growth, cause):
        return verdicts.other_programs(growth.top) if growth.top.crowded else verdicts.helpers()
    return verdicts.lock(series, growth) if cause == "lock" else verdicts.outside_wait(growth)


def _device_limit(series: Series, growth: Growth) -> Limit:
    evidence, busy_pct = growth.top.evidence, growth.top.point.gpu_util_pct
    if busy_pct is not None and busy_pct < _BUSY_GPU_PCT:
        return verdicts.idle_gpu(growth.top)
    if 2 * evidence.gpu_throttled_readings > evidence.gpu_readings:
        return verdicts.throttle(growth.top)
    return verdicts.gpu(series, growth.top)


def _capacity_limit(series: Series, growth: Growth, cause: Cause) -> Limit | None:
    base, top = growth.base, growth.top
    machine = top.evidence.machine
    cores, quota = machine.cores, machine.quota_cores
    if cores is None:
        return None
    if quota is not None and quota < cores:
        throttled = 2 * (machine.throttled_periods or 0) > (machine.quota_periods or 0)
        if growth.productive_cores >= _FULL * quota or (throttled and cause != "gil"):
            return verdicts.quota(top, quota)
    if top.evidence.on_gpu and cause == "work":
        return None  # a launch into a full queue spins, and that cannot be told from work

    # A library's own pool, such as OpenBLAS's, shows as more than one core for each worker.
    threads_each = max(series.intra_op or 1, round(base.used_cores / base.workers))
    too_many = threads_each > 1 and threads_each * top.workers > cores
    # Such a pool sleeps at its barriers while one member is preempted, so some cores may idle.
    nearly_full = top.used_cores > 1 and top.used_cores + top.foreign_cores >= 0.75 * cores
    if too_many and nearly_full and cause != "gil":
        return verdicts.oversubscribed(top, threads_each, cores)
    if growth.productive_cores < _FULL * cores:
        return None
    more_cores = top.used_cores / base.used_cores if base.used_cores > 0 else 1.0
    # Hyperthreads and lower clocks take some of what more cores bring, but not three quarters.
    if more_cores >= 1.5 and growth.speedup - 1 < (more_cores - 1) / 4 and _work_slowed(growth):
        return _costlier_work(series, growth)
    return verdicts.full_cores(series, top, cores)


def _costlier_work(series: Series, growth: Growth) -> Limit:
    """A group's step counts once, so ranks that each do all of it look like slow memory."""
    return (verdicts.undivided if series.mode == "rank" else verdicts.memory)(series, growth)


def _work_slowed(growth: Growth) -> bool:
    """Whether the same work takes more CPU time, and neither noise nor a queue can explain it."""
    base, top = growth.base, growth.top
    if top.evidence.on_gpu or top.crowded or base.crowded:
        return False
    if "noisy" in (base.point.status, top.point.status):
        return False
    grown = growth.grown()
    if grown["gil"] + grown["lock"] + grown["other"] + growth.handover_share > grown["work"] / 4:
        return False
    # The least that it can have grown, by the intervals.
    doubt = (base.point.items_per_s_low or base.rate) / base.rate
    doubt *= top.rate / (top.point.items_per_s_high or top.rate)
    return growth.cpu_per_step_ratio * doubt >= 1.25


def _waits_for_helpers(growth: Growth, cause: Cause) -> bool:
    """Whether the work is done by other threads or processes, which the workers only wait for."""
    top = growth.top
    helper_cores = top.used_cores - top.worker_cores
    waits_anyway = growth.base.shares[cause] > 0.5
    return waits_anyway and helper_cores > max(top.worker_cores, 0.5)


def _gil_by_switches(series: Series, growth: Growth) -> bool:
    """Whether context switches point to the GIL, where its waits cannot be seen as such."""
    base, top = growth.base, growth.top
    threads = top.evidence.threads
    if series.mode != "thread" or series.gil is False or top.worker_cores < 0.8:
        return False
    # A GIL whose address is not known shows as waits with a timeout.
    unplaced = threads.shared_gil_s == 0 and 2 * threads.timed_samples > threads.blocked_samples
    if top.sampled and (threads.gil_samples > 0 or not unplaced):
        return False
    blocked = top.shares["lock"] + top.shares["other"]
    # A lock around the step wakes each worker at most twice a step: for it, and for the GIL.
    beyond_a_lock = top.switches_per_step - base.switches_per_step > 2 * top.workers
    return beyond_a_lock and top.switches_per_s >= _GIL_WAKES_PER_S * blocked
