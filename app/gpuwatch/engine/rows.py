"""Sums up each worker's second."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuwatch.analysis.histogram import rank_of
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.worker import WorkerHandle
from gpuwatch.records.events import WorkerRow
from gpuwatch.records.evidence import ThreadUsage, TimeSplit
from gpuwatch.records.readings import GpuReport
from gpuwatch.records.steps import DEVICE_WAIT, Steps

MAX_KEPT_STEPS = 5000  # of a worker's second; above it a sample is kept, and the count stays exact
_SPLIT_SECONDS = 5  # waits are sampled, and one second holds too few samples


@dataclass
class _Account:
    parts: list[Steps] = field(default_factory=list)
    errors: int = 0
    cpu: tuple[str, int, float] | None = None  # whose CPU time was read, when, and the seconds
    paced_to_ns: int | None = None
    seen_ns: int | None = None
    pace: float | None = None
    usages: list[tuple[ThreadUsage, float]] = field(default_factory=list)
    device_wait_s: float = 0.0


class RowBook:
    def __init__(self, rig: Rig, *, fixed_rate: bool) -> None:
        self._fixed_rate = fixed_rate
        self._rig = rig
        self._accounts: dict[WorkerHandle, _Account] = {}
        self._read_ns = 0

    def collect(
        self, workers: list[WorkerHandle], failures: list[WorkerHandle], read_ns: int
    ) -> None:
        self._read_ns = read_ns
        for worker in workers:
            if worker not in self._accounts:
                self._accounts[worker] = _Account()
            self._accounts[worker].parts += worker.fresh
            self._accounts[worker].errors += worker in failures

    def restart_splits(self) -> None:
        for account in self._accounts.values():
            account.usages = account.usages[-1:]

    def close_second(
        self, present: list[WorkerHandle], gpus: GpuReport, *, threads: bool
    ) -> tuple[tuple[WorkerRow, ...], dict[int, Steps]]:
        """The rows, with a last one for each worker that has left, and the steps by worker."""
        rows, steps_by_worker = [], {}
        shared_host = threads and sum(not worker.ended for worker in self._accounts) > 1
        for worker, account in self._accounts.items():
            steps = Steps.join(account.parts) if account.parts else None
            rows.append(self._row(worker, account, steps, gpus, shared_host))
            if steps:
                steps_by_worker[worker.number] = steps.sample(MAX_KEPT_STEPS)
            account.parts, account.errors = [], 0
        for worker in self._accounts.keys() - set(present):
            del self._accounts[worker]
        return tuple(rows), steps_by_worker

    def _row(
        self,
        worker: WorkerHandle,
        account: _Account,
        steps: Steps | None,
        gpus: GpuReport,
        shared_host: bool,
    ) -> WorkerRow:
        worker.read_usage(self._rig.threads, fixed_rate=self._fixed_rate)
        card, host = worker.gpu(gpus), None if worker.ended else worker.host
        return WorkerRow(
            worker=worker.number,
            state=worker.state,
            steps=steps.count if steps else 0,
            items=sum(part.total_items for part in account.parts),
            pace=self._pace(worker, account, steps),
            errors=account.errors,
            cpu_pct=self._cpu_pct(worker, account, shared_host),
            memory_mib=self._rig.hosts.memory_mib(host.pid) if host else None,
            gpu=card.index if card else None,
            split=self._split(worker, account, steps),
            rank=worker.rank,
            node=worker.node.name if worker.node else None,
            covered_s=self._covered_s(worker, account),
            **_latencies(steps),
        )

    def _covered_s(self, worker: WorkerHandle, account: _Account) -> float | None:
        before_ns, account.seen_ns = account.seen_ns, worker.seen_ns(self._read_ns)
        return (account.seen_ns - before_ns) / 1e9 if worker.node and before_ns else None

    def _pace(self, worker: WorkerHandle, account: _Account, steps: Steps | None) -> float | None:
        now_ns = worker.seen_ns(self._read_ns)
        if worker.state not in ("running", "warming") or worker.trace_path:
            account.paced_to_ns = None
            account.pace = 0.0 if worker.state in ("stalled", "paused") else None
        elif steps:
            from_ns = int(steps.start_ns[0]) if account.paced_to_ns is None else account.paced_to_ns
            end_ns = int(steps.end_ns[-1])
            # Time since the last step counts once it is longer than a step would have taken.
            account.paced_to_ns = max(end_ns, now_ns - 2 * (end_ns - from_ns) // steps.count)
            account.pace = steps.count * 1e9 / max(1, account.paced_to_ns - from_ns)
        elif account.pace and account.paced_to_ns is not None:
            account.pace = min(account.pace, 1e9 / max(1, now_ns - account.paced_to_ns))
        return account.pace

    def _cpu_pct(self, worker: WorkerHandle, account: _Account, shared_host: bool) -> float | None:
        """A host's whole use where it has one worker, or else the worker's own thread's."""
        before, account.cpu = account.cpu, None
        if worker.host is None or worker.ended:
            return None
        if not shared_host:
            whose, cpu_s = "host", self._rig.hosts.cpu_seconds(worker.host.pid)
        elif worker.usage.observed_s:
            whose, cpu_s = "thread", worker.usage.running_s
        else:
            return None
        if cpu_s is None:
            return None
        account.cpu = (whose, now_ns := self._rig.now_ns(), cpu_s)
        if before is None or before[0] != whose:
            return None
        return 100 * (cpu_s - before[2]) * 1e9 / (now_ns - before[1])

    def _split(
        self, worker: WorkerHandle, account: _Account, steps: Steps | None
    ) -> TimeSplit | None:
        if worker.tid is None or worker.state not in ("running", "warming", "stalled"):
            account.usages.clear()
            return None
        account.device_wait_s += steps.total_ns(DEVICE_WAIT) / 1e9 if steps else 0.0
        latest = (worker.usage, account.device_wait_s)
        account.usages = [*account.usages[-_SPLIT_SECONDS:], latest]
        earliest = account.usages[0]
        return worker.with_collectives(latest[0] - earliest[0]).split(latest[1] - earliest[1])


def _latencies(steps: Steps | None) -> dict[str, Any]:
    if steps is None:
        return {}
    ordered_ns, count = np.sort(steps.latency_ns), len(steps)
    phases_ms = {name: round(ns / count / 1e6, 4) for name, ns in steps.phase_totals_ns().items()}
    return {
        "mean_ms": int(ordered_ns.sum()) / count / 1e6,
        "p50_ms": int(ordered_ns[rank_of(0.5, count)]) / 1e6,
        "p99_ms": int(ordered_ns[rank_of(0.99, count)]) / 1e6,
        "max_ms": int(ordered_ns[-1]) / 1e6,
        "phases_ms": phases_ms or None,
    }
