"""Sees removed workers out, however stuck they are, and spares the others where it can."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gpuwatch.engine.remote_host import AnyHost
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.worker import STALL_STEPS, WorkerHandle
from gpuwatch.sensors.scheduler import scheduler_usage

_GRACE_NS = 1_000_000_000
_SET_UP_GRACE_NS = 30_000_000_000
_WAY_S = 0.1
_BUSY_CORE_SHARE = 0.01
_HARMFUL_CORE_SHARE = 0.2


@dataclass
class _Notice:
    """A deadline for a worker, with its thread's CPU time when that was set."""

    set_ns: int
    due_ns: int
    cpu_s: float | None
    interrupted: bool = False
    way_made: bool = False


class Leavers:
    def __init__(self, rig: Rig, *, steps_take_turns: bool) -> None:
        self._rig = rig
        self._steps_take_turns = steps_take_turns
        self._notices: dict[WorkerHandle, _Notice] = {}

    def dismiss(self, worker: WorkerHandle, expected_step_ns: int) -> None:
        worker.leaving_since_ns = self._rig.now_ns()
        if worker.host is None or worker.ring is None:
            worker.end()
            return
        worker.host.send("remove", worker=worker.number)
        step_ns = 0 if worker.state == "stalled" else max(expected_step_ns, worker.step_ns)
        self._notices[worker] = self._notice(worker, max(_GRACE_NS, STALL_STEPS * step_ns))

    def press(self, workers: Sequence[WorkerHandle], step_ns: int) -> set[AnyHost]:
        """Act on missed deadlines. Gives the hosts that must be restarted to be rid of a thread."""
        now_ns = self._rig.now_ns()
        spoiled = set()
        for worker, notice in list(self._notices.items()):
            if worker.ended or worker.host is None:
                del self._notices[worker]
                continue
            if worker.starved and not notice.way_made:
                notice.way_made = True
                worker.host.send("make_way", patience_s=max(_WAY_S, STALL_STEPS * step_ns / 1e9))
            if now_ns < notice.due_ns:
                continue
            core_share = self._core_share(worker, notice, now_ns)
            if not any(each.host is worker.host and _stays(each) for each in workers):
                worker.host.kill()
            elif not worker.placed and core_share > _BUSY_CORE_SHARE:
                # Its set-up takes from the others, so it stays until that is over.
                self._notices[worker] = self._notice(worker, _GRACE_NS)
                if now_ns - (worker.leaving_since_ns or 0) > _SET_UP_GRACE_NS:
                    spoiled.add(worker.host)
            elif (
                not notice.interrupted and _may_interrupt(worker) and core_share > _BUSY_CORE_SHARE
            ):
                worker.host.send("interrupt", worker=worker.number)
                self._notices[worker] = self._notice(worker, _GRACE_NS, interrupted=True)
            elif notice.interrupted and core_share > _HARMFUL_CORE_SHARE:
                spoiled.add(worker.host)
            elif self._steps_take_turns and worker.step_start_ns is not None:
                spoiled.add(worker.host)  # it would keep the turn for ever
            else:
                # A blocked thread costs nothing, and ends by itself if its call ever returns.
                worker.end()
        return spoiled

    def _notice(self, worker: WorkerHandle, grace_ns: int, *, interrupted: bool = False) -> _Notice:
        now_ns = self._rig.now_ns()
        return _Notice(now_ns, now_ns + grace_ns, self._cpu_s(worker), interrupted)

    def _core_share(self, worker: WorkerHandle, notice: _Notice, now_ns: int) -> float:
        cpu_s = self._cpu_s(worker)
        if cpu_s is None or notice.cpu_s is None:
            return 0.0
        return (cpu_s - notice.cpu_s) * 1e9 / (now_ns - notice.set_ns)

    def _cpu_s(self, worker: WorkerHandle) -> float | None:
        if worker.host is None or worker.tid is None or worker.node:
            return None
        # Time spent waiting for a core counts, or a busy machine would hide a busy thread.
        usage = scheduler_usage(worker.host.pid, worker.tid)
        return usage.running_s + usage.core_wait_s if usage else None


def _stays(worker: WorkerHandle) -> bool:
    return not (worker.leaving or worker.ended)


def _may_interrupt(worker: WorkerHandle) -> bool:
    """An exception in an import, or inside a lock's own code, would harm the other threads."""
    return worker.placed and not worker.starved
