"""The rules that turn the time added to a step into a limit."""

from __future__ import annotations

from gpuwatch.analysis import verdicts
from gpuwatch.analysis.added_time import Cause, Growth
from gpuwatch.records.results import Limit, Series

_FULL = 0.9  # of the cores or the quota; the rest is lost to scheduling and to gpuwatch itself
_BUSY_GPU_PCT = 70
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
    # With every core at real work, no other cure would help, whatever the threads queue on.
    if limit := _capacity_limit(series, growth, cause):
        return limit
    if growth.top.crowded and cause == "core":
        # Other programs stretch core waits, and with them the waits behind a preempted thread.
        contended: Cause = "gil" if added["gil"] >= added["lock"] else "lock"
        if added[contended] < added["core"] / 2:
            return verdicts.other_programs(growth.top)
        cause, total = contended, total - added["core"]
    if series.load == "rounds" and added[cause] < total / 3:
        return verdicts.waiting_for_the_round()
    if series.load != "rounds" and added[cause] < total / 2:
        return _hidden_wait(series, growth) or verdicts.mixed(growth)
    return _dominant_limit(series, growth, cause)


def _dominant_limit(series: Series, growth: Growth, cause: Cause) -> Limit:
    if cause == "gil":
        return verdicts.gil(series, growth)
    if cause == "core":
        return verdicts.core_queue(series, growth.top)
    if cause == "device":
        return _device_limit(series, growth)
    if limit := _hidden_wait(series, growth):
        return limit
    if cause == "work":
        return verdicts.memory(series, growth) if _work_slowed(growth) else verdicts.mixed(growth)
    if _waits_for_helpers(growth):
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
    if threads_each > 1 and threads_each * top.workers > cores and cause != "gil":
        # Such a pool sleeps at its barriers while one member is preempted, so cores may idle.
        if top.used_cores + top.foreign_cores >= 0.75 * cores and top.used_cores > 1:
            return verdicts.oversubscribed(top, threads_each, cores)
    if growth.productive_cores < _FULL * cores:
        return None
    more_cores = top.used_cores / base.used_cores if base.used_cores > 0 else 1.0
    # Hyperthreads and lower clocks take some of what more cores bring, but not three quarters.
    if more_cores >= 1.5 and growth.speedup - 1 < (more_cores - 1) / 4 and _work_slowed(growth):
        return verdicts.memory(series, growth)
    return verdicts.full_cores(series, top, cores)


def _work_slowed(growth: Growth) -> bool:
    """Whether the same work takes more CPU time, and neither noise nor a queue can explain it."""
    base, top = growth.base, growth.top
    if top.evidence.on_gpu or top.crowded or base.crowded:
        return False
    if "noisy" in (base.point.status, top.point.status):
        return False
    grown = growth.grown()
    if grown["gil"] + grown["lock"] + grown["other"] > grown["work"] / 4:
        return False
    # The least that it can have grown, by the intervals.
    doubt = (base.point.items_per_s_low or base.rate) / base.rate
    doubt *= top.rate / (top.point.items_per_s_high or top.rate)
    return growth.cpu_per_step_ratio * doubt >= 1.25


def _waits_for_helpers(growth: Growth) -> bool:
    """Whether the work is done by other threads or processes, which the workers only wait for."""
    top = growth.top
    helper_cores = top.used_cores - top.worker_cores
    waits_anyway = growth.base.shares["lock"] + growth.base.shares["other"] > 0.5
    return waits_anyway and helper_cores > max(top.worker_cores, 0.5)


def _hidden_wait(series: Series, growth: Growth) -> Limit | None:
    """Judge from context switches, where waits for the GIL cannot be seen as such."""
    base, top = growth.base.evidence, growth.top.evidence
    shares = growth.top.shares
    blocked = shares["lock"] + shares["other"]
    could_be_gil = (
        series.mode == "thread"
        and series.gil is not False
        and top.threads.gil_samples == 0
        and growth.top.worker_cores >= 0.8
        and growth.top.switches_per_s >= _GIL_WAKES_PER_S * blocked > 0
        and min(base.steps, top.steps) > 0
    )
    # Once a step, or twice with the GIL's return, is what one lock around the step would give.
    if could_be_gil and (
        not growth.top.sampled or top.threads.timed_samples > top.threads.blocked_samples / 2
    ):
        before = base.threads.voluntary_switches / base.steps
        after = top.threads.voluntary_switches / top.steps
        if after - before > 2.5:
            return verdicts.gil_inferred(series, before, after)
    grown = growth.grown()
    if not growth.top.sampled and grown["other"] > grown["work"] / 4:
        return verdicts.hidden(growth.top)
    return None
