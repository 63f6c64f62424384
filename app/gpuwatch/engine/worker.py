"""What the engine knows of one worker."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from gpuwatch.engine.cluster import ClusterMeters
from gpuwatch.engine.remote_host import AnyHost, Node
from gpuwatch.engine.rings import Ring
from gpuwatch.host.channel import Message
from gpuwatch.records.events import State, WorkerStatus
from gpuwatch.records.evidence import ThreadUsage
from gpuwatch.records.readings import GpuReading, GpuReport
from gpuwatch.records.steps import Steps
from gpuwatch.sensors.gpus import find_gpu, first_visible
from gpuwatch.sensors.threads import ThreadWatcher

STALL_NS = 5_000_000_000
STALL_STEPS = 3
_COLLECTIVE_REPORTS = 21


@dataclass(frozen=True)
class Failure:
    cause: str
    trace: str = ""
    usage: bool = False  # the request was at fault, so trying again is no use
    died: bool = False

    @classmethod
    def from_message(cls, message: Message) -> Failure:
        return cls(message["cause"], message["trace"], message["usage"])


@dataclass(eq=False)
class WorkerHandle:
    number: int  # from 1, and never reused in a series
    index: int
    asked_device: str
    added_ns: int
    rank: int | None = None
    host: AnyHost | None = None
    ring: Ring | None = None
    tid: int | None = None
    device: str | None = None
    gpu_uuid: str | None = None
    placed: bool = False  # its set-up is over
    ended: bool = False  # its thread is over, or has been given up
    failure: str | None = None
    leaving_since_ns: int | None = None
    state: State = "starting"
    step_start_ns: int | None = None  # of the step that is running
    step_ns: int = 0  # what its latest steps took
    slowest_warm_up_ns: int = 0
    batch_size: int = 1  # how many warm up at the same time
    starved_step_ns: int | None = None  # the start of a step in which it was found starved
    warm_since_ns: int | None = None
    fresh: list[Steps] = field(default_factory=list)  # taken from the ring in this tick
    compiling_since_ns: int | None = None
    note: str | None = None
    trace_path: Path | None = None  # while it is being traced
    traced_since_ns: int = 0
    no_room_since_ns: int | None = None  # on a cluster
    between_steps_s: float = 0.0
    usage: ThreadUsage = field(default_factory=ThreadUsage)  # as last read
    _collective_shares: list[float] = field(default_factory=list)
    _last_end_ns: int | None = None
    _paused: bool = False

    @property
    def leaving(self) -> bool:
        return self.leaving_since_ns is not None

    @property
    def node(self) -> Node | None:
        return self.host.node if self.host else None

    def seen_ns(self, now_ns: int) -> int:
        """Up to when its steps are known, given that the rings on this machine were just read."""
        return now_ns if self.ring is None or self.ring.read_ns is None else self.ring.read_ns

    @property
    def starved(self) -> bool:
        return self.step_start_ns is not None and self.step_start_ns == self.starved_step_ns

    @property
    def hung(self) -> bool:
        return self.state == "stalled" and not self.starved

    @property
    def left_behind(self) -> bool:
        """Measuring goes on without waiting for its step to end."""
        return self.starved or self.state == "stalled"

    def read_ring(self) -> None:
        if self.ring is None:
            return
        if steps := self.ring.take():
            self.fresh.append(steps)
            took_ns = steps.end_ns - steps.start_ns
            self.step_ns = int(took_ns.sum() // len(steps) if steps.warm[0] else took_ns[-1])
            if self.rank is not None and self.node is None:  # there, peers meet in a collective
                self._count_gaps(steps)
            if not steps.warm[0]:
                slowest_ns = int(took_ns[~steps.warm].max())
                self.slowest_warm_up_ns = max(self.slowest_warm_up_ns, slowest_ns)
        self.step_start_ns = self.ring.next_start_ns
        self.warm_since_ns = self.ring.warm_since_ns
        self._paused = self.ring.paused
        if self._paused:
            self.forget_last_step()

    def forget_last_step(self) -> None:
        """The time from it to the next one is then no wait for the other ranks."""
        self._last_end_ns = None

    def _count_gaps(self, steps: Steps) -> None:
        from_ns = int(steps.start_ns[0]) if self._last_end_ns is None else self._last_end_ns
        self._last_end_ns = int(steps.end_ns[-1])
        in_steps_ns = float((steps.end_ns - steps.start_ns).mean()) * steps.count
        self.between_steps_s += max(0.0, self._last_end_ns - from_ns - in_steps_ns) / 1e9

    def read_usage(
        self, threads: ThreadWatcher | ClusterMeters, *, fixed_rate: bool
    ) -> ThreadUsage:
        """Under a fixed rate, a rank's time between steps is a wait for the next arrival."""
        self.usage = threads.usage(self.tid) if self.tid else ThreadUsage()
        if self.rank is not None and not fixed_rate:
            self.usage = replace(self.usage, peer_wait_s=self.between_steps_s)
        return self.usage

    def hear_collectives(self, share: float) -> None:
        kept = [*self._collective_shares, share] if self.state == "running" else []
        self._collective_shares = kept[-_COLLECTIVE_REPORTS:]

    def with_collectives(self, span: ThreadUsage) -> ThreadUsage:
        """NCCL's time comes too late to be cut at a span's edges, so its recent share is used."""
        # The first report may reach back into the warm-up.
        if not (shares := self._collective_shares[1:]):
            return span
        return replace(span, device_collective_s=span.observed_s * sum(shares) / len(shares))

    def end(self) -> None:
        """Take its last steps, and let go of its ring."""
        self.read_ring()
        if self.ring:
            self.ring.close()
        self.ring, self.step_start_ns, self.ended = None, None, True

    def update_state(self, now_ns: int, expected_step_ns: int) -> None:
        limit_ns = max(STALL_NS, STALL_STEPS * max(expected_step_ns, self.step_ns))
        now_ns = self.seen_ns(now_ns)
        if self.failure is not None:
            self.state = "failed"
        elif self.leaving:
            self.state = "stopping"
        elif self.compiling_since_ns is not None:
            self.state = "compiling"
        elif not self.placed:
            self.state = "starting"
        elif self.step_start_ns is not None and now_ns - self.step_start_ns > limit_ns:
            self.state = "stalled"
        elif self._paused:
            self.state = "paused"
        else:
            self.state = "warming" if self.warm_since_ns is None else "running"

    def status(self) -> WorkerStatus:
        since_ns = {
            "stalled": self.step_start_ns,
            "starting": self.added_ns,
            "compiling": self.compiling_since_ns,
        }.get(self.state, self.traced_since_ns if self.trace_path else None)
        return WorkerStatus(
            worker=self.number,
            state=self.state,
            since_s=None if since_ns is None else since_ns / 1e9,
            cause=self.failure,
            note="tracing" if self.trace_path else self.note if not self.placed else None,
            rank=self.rank,
            node=self.node.name if self.node else None,
        )

    def gpu(self, report: GpuReport) -> GpuReading | None:
        """Its own card; the first visible one where the step never says; none on a named CPU."""
        if node := self.node:
            return find_gpu(node.latest.gpus.gpus, self.gpu_uuid) if self.gpu_uuid else None
        if self.gpu_uuid:
            return find_gpu(report.gpus, self.gpu_uuid)
        return first_visible(report.gpus) if self.asked_device == "auto" else None
