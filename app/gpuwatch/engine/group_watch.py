"""Names the rank that has failed or stalled, and stops its group, which could only hang."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from gpuwatch.engine.rig import Rig
from gpuwatch.engine.worker import STALL_NS, STALL_STEPS, Failure, WorkerHandle

# A dead rank's peers may report the broken connection before its death is seen.
_WAIT_FOR_THE_CAUSE_NS = 200_000_000
_WAIT_FOR_NODES_NS = 1_500_000_000
_GRACE_AFTER_STALL_NS = 4_000_000_000
_WAIT_FOR_ANSWERS_NS = 1_000_000_000
_IDLE_CPU_S = 0.05


@dataclass
class _Inquiry:
    asked_ns: int
    cpu_s: dict[WorkerHandle, float | None]
    collectives: dict[WorkerHandle, int | None] = field(default_factory=dict)  # by who answered


class GroupWatch:
    def __init__(self, rig: Rig, fail: Callable[[Sequence[WorkerHandle], Failure], None]) -> None:
        self._rig = rig
        self._fail = fail
        self._reports: list[tuple[int, WorkerHandle, Failure]] = []
        self._moved_ns = rig.now_ns()
        self._inquiry: _Inquiry | None = None

    def report(self, workers: Sequence[WorkerHandle], failure: Failure) -> None:
        self._reports += ((self._rig.now_ns(), worker, failure) for worker in workers)

    def hear(self, worker: WorkerHandle, collectives: int | None) -> None:
        if self._inquiry:
            self._inquiry.collectives[worker] = collectives

    def tick(self, ranks: Sequence[WorkerHandle], step_ns: int, *, paused: bool) -> None:
        now_ns = self._rig.now_ns()
        self._reports = [each for each in self._reports if _is_at_stake(each[1])]
        wait_ns = _WAIT_FOR_NODES_NS if self._rig.cluster else _WAIT_FOR_THE_CAUSE_NS
        if self._reports and now_ns - self._reports[0][0] >= wait_ns:
            _, culprit, failure = min(self._reports, key=lambda each: not each[2].died)
            self._stop_for_failure(ranks, culprit, failure)
        limit_ns = max(STALL_NS, STALL_STEPS * max([step_ns, *(each.step_ns for each in ranks)]))
        # Under a slow rate, the wait for an arrival is no stall.
        began_ns = max((each.step_start_ns or 0 for each in ranks), default=0)
        if paused or not ranks or began_ns > self._moved_ns or any(map(_excuses_a_wait, ranks)):
            self._moved_ns, self._inquiry = now_ns, None
        elif self._inquiry and now_ns - self._inquiry.asked_ns >= _WAIT_FOR_ANSWERS_NS:
            inquiry, self._inquiry = self._inquiry, None
            self._judge(ranks, inquiry, (now_ns - self._moved_ns) / 1e9)
        elif not self._inquiry and now_ns - self._moved_ns > limit_ns + _GRACE_AFTER_STALL_NS:
            self._inquiry = _Inquiry(now_ns, {each: self._cpu_s(each) for each in ranks})
            for worker in ranks:
                assert worker.host
                worker.host.send("progress")

    def _judge(self, ranks: Sequence[WorkerHandle], inquiry: _Inquiry, idle_s: float) -> None:
        culprits = self._behind(ranks, inquiry)
        first_step = not all(each.step_ns for each in ranks)
        if first_step:  # it may take any time, so only a rank that does nothing is stalled
            culprits = [each for each in culprits if self._was_idle(each, inquiry)]
        if culprits:
            names = " and ".join(str(each.rank) for each in culprits)
            who = f"Rank{'s' * (len(culprits) > 1)} {names}"
            cause = f"{who} stalled: the group waited {idle_s:.0f} s, and was stopped."
            self._stop(ranks, culprits, Failure(cause), f"{who.lower()} stalled")
        elif not first_step and all(map(self._in_collective, ranks)):
            cause = (
                f"Every rank waited in a collective for {idle_s:.0f} s, so the group was stopped. "
                "Check that all ranks call the same collectives in the same order."
            )
            self._stop(ranks, ranks, Failure(cause), "")

    def _behind(self, ranks: Sequence[WorkerHandle], inquiry: _Inquiry) -> list[WorkerHandle]:
        """The ranks that the others wait for, by the first sign that tells them apart."""
        begun = inquiry.collectives
        most_begun = max((count or 0 for count in begun.values()), default=0)
        signs = (
            [each for each in ranks if each not in begun],  # stopped, or holding its GIL
            [each for each, count in begun.items() if count is not None and count < most_begun],
            [w for w in ranks if w.step_start_ns is not None and not self._in_collective(w)],
        )
        return next((found for found in signs if 0 < len(found) < len(ranks)), [])

    def _in_collective(self, worker: WorkerHandle) -> bool:
        return self._rig.threads.present_wait(worker.tid or 0) == "collective"

    def _cpu_s(self, worker: WorkerHandle) -> float | None:
        return self._rig.hosts.cpu_seconds(worker.host.pid) if worker.host else None

    def _was_idle(self, worker: WorkerHandle, inquiry: _Inquiry) -> bool:
        return (self._cpu_s(worker) or 0.0) - (inquiry.cpu_s[worker] or 0.0) < _IDLE_CPU_S

    def _stop_for_failure(
        self, ranks: Sequence[WorkerHandle], culprit: WorkerHandle, failure: Failure
    ) -> None:
        if failure.usage or len(ranks) == 1 or culprit.host is None:  # no one rank's fault
            self._stop(ranks, ranks, failure, "")
        else:
            what = f"rank {culprit.rank} {'died' if failure.died else 'failed'}"
            named = replace(failure, cause=f"{what.capitalize()}: {failure.cause}")
            self._stop(ranks, [culprit], named, what)

    def _stop(
        self,
        ranks: Sequence[WorkerHandle],
        culprits: Sequence[WorkerHandle],
        failure: Failure,
        why: str,
    ) -> None:
        self._fail(culprits, failure)
        for worker in ranks:
            worker.failure = worker.failure or f"Stopped with its group, since {why}."
            if worker.host and not worker.host.closed:
                worker.host.kill()
            worker.end()


def _is_at_stake(worker: WorkerHandle) -> bool:
    """A group that is being taken down may break its last collective, which is no news."""
    return not worker.leaving and worker.failure is None


def _excuses_a_wait(worker: WorkerHandle) -> bool:
    busy_otherwise = worker.compiling_since_ns is not None or worker.trace_path is not None
    return bool(worker.fresh) or not worker.placed or worker.ended or busy_otherwise
