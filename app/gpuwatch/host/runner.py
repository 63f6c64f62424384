"""One worker's thread, from set-up to clean-up."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Mapping

from gpuwatch.errors import UsageError
from gpuwatch.host.api import Worker
from gpuwatch.host.commons import Commons, Job
from gpuwatch.host.cuda import Streams
from gpuwatch.host.devices import AUTO, Placement, why_no_cuda
from gpuwatch.host.failures import refusal
from gpuwatch.host.floor import Attention
from gpuwatch.host.loading import require_work_done
from gpuwatch.host.loads import Loop
from gpuwatch.host.phases import Phases
from gpuwatch.host.ring import CAPACITY, COUNT, PAUSED, WARM_NS, RingWriter
from gpuwatch.host.steps import Stepper
from gpuwatch.host.tracing import capture_trace, load_profiler, stay_out_of_traces
from gpuwatch.host.warmup import WarmUp
from gpuwatch.host.worker_hooks import WorkerHooks
from gpuwatch.records.workloads import Value

_FIRST_STEPS_CHECKED_FOR_CUDA = 3
_CUDA_CHECK_S = 1.0
_PLAIN_RUN_S = 0.25
_BATCH_WAIT_S = 2.0
_SHORT_WAIT_S = 2.0


class Removed(BaseException):
    """Raised inside a worker that was asked to stop."""


class Runner(threading.Thread):
    def __init__(
        self,
        commons: Commons,
        job: Job,
        *,
        number: int,
        index: int,
        device: str,
        params: Mapping[str, Value],
        ring: RingWriter,
        load: Loop,
        batch: threading.Barrier,
    ) -> None:
        super().__init__(name=f"worker-{number}", daemon=True)
        self.attention = Attention()
        self._commons = commons
        self._job = job
        self._number = number
        self._params = params
        self._ring = ring
        self._load = load
        self._batch = batch
        self.leaving = False
        self._trace_path: str | None = None
        self._next_cuda_check = 0.0
        self._placement = Placement(device)
        self._streams = Streams(job.streams)
        self._phases = Phases(ring, self._streams, self._announce_phase)
        self._hooks = WorkerHooks(self._send, commons.floor, self.attention, commons.memory_lock)
        self._worker = Worker(
            _index=index,
            _placement=self._placement,
            _shelf=job.shelf,
            _phase=self._phases.time,
            _hooks=self._hooks,
            _rank=commons.member.rank if commons.member else 0,
            _world_size=commons.member.size if commons.member else 1,
        )

    def trace(self, path: str) -> None:
        self._trace_path = path
        self.attention.call()

    def leave(self) -> None:
        self.leaving = True
        self.attention.call()

    def run(self) -> None:
        self._send("started", tid=threading.get_native_id())
        self._commons.floor.workers.add(self.attention)
        with contextlib.suppress(Removed):
            cleanup = contextlib.ExitStack()
            try:
                if stepper := self._set_up(cleanup):
                    self._take_first_step(stepper)
                    self._run_steps(stepper)
            except BaseException as error:
                self._report(error)
            try:
                self.attention.stepping = False
                self._load.leave()
                cleanup.close()
            except BaseException as error:
                self._report(error)
        self._commons.floor.workers.discard(self.attention)
        self._streams.close()
        self._send("ended")

    def _set_up(self, cleanup: contextlib.ExitStack) -> Stepper | None:
        commons = self._commons
        try:
            with commons.set_ups.turn(lambda: self.leaving) as granted:
                if not granted:
                    return None
                commons.settings.apply(self._placement.device)
                step = self._job.workload.set_up(self._worker, self._params, cleanup)
                # Siblings may be queueing for the compiler's lock, so do not wait long for them.
                commons.compiles.watch_this_thread(lambda: self._hooks.compiling(_SHORT_WAIT_S))
                self._streams.adopt(self._placement.device)
            self._announce_place()
        finally:
            # Workers that stepped while the rest of their batch set up would starve it of the GIL.
            with contextlib.suppress(threading.BrokenBarrierError):
                self._batch.wait(_BATCH_WAIT_S)
        device = self._placement.device
        other = device if device and not device.startswith(("cpu", "cuda")) else None
        return Stepper(
            step, self._worker, self._ring, self._streams, self._phases, self._load, other
        )

    def _take_first_step(self, stepper: Stepper) -> None:
        with self._commons.compiles.first_step(lambda: self.leaving):
            times_ns = self._checked_step(stepper)
        self._warm_up(stepper, times_ns)
        self._job.once_warm()

    def _warm_up(self, stepper: Stepper, first_ns: tuple[int, int]) -> None:
        warm_up, (start_ns, end_ns) = WarmUp(), first_ns
        while not warm_up.is_over_after(start_ns, end_ns):
            start_ns, end_ns = self._checked_step(stepper)
        # The step's own imports may have brought in torch, or the GIL.
        self._announce_place()
        self._ring.header[WARM_NS] = end_ns

    def _checked_step(self, stepper: Stepper) -> tuple[int, int]:
        """A step that enters no point, and so waits for its turn only where it must."""
        while self._may_step():
            if not self._load.binding or self._load.await_step(self.attention.event) is not None:
                times_ns = stepper.run_detailed(0)
                require_work_done(stepper.returned)
                self._notice_cuda()
                return times_ns
        raise Removed

    def _run_steps(self, stepper: Stepper) -> None:
        plain_steps = 1
        while self._may_step():
            if self._trace_path:
                self._trace(stepper, self._trace_path)
            elif not stepper.needs_detail:
                began = time.monotonic()
                stepper.run_plain(plain_steps, self.attention)
                quick = time.monotonic() - began < _PLAIN_RUN_S
                plain_steps = min(2 * plain_steps, CAPACITY) if quick else 1 + plain_steps // 2
            elif (arrival_ns := self._load.await_step(self.attention.event)) is not None:
                stepper.run_detailed(arrival_ns)
            self._notice_cuda()

    def _trace(self, stepper: Stepper, path: str) -> None:
        """Traced steps are recorded as warm-up, which keeps them out of every figure."""
        self._trace_path = None
        self._load.leave()
        self._ring.header[WARM_NS] = 0
        try:
            with self._commons.floor.held(shown=True):  # an import beside busy threads crawls
                load_profiler()
            on_cuda = self._streams.device is not None
            operators = capture_trace(lambda: self._checked_step(stepper), path, on_cuda)
        except UsageError as error:
            self._send("traced", operators=[], error=str(error))
        else:
            self._send("traced", operators=operators, error=None)
        self._warm_up(stepper, self._checked_step(stepper))

    def _may_step(self) -> bool:
        """Wait out a pause. False once the worker is to leave."""
        attention, floor = self.attention, self._commons.floor
        stay_out_of_traces()
        if attention.wanted or attention.event.is_set():
            attention.clear()
        attention.stepping = True
        while self._load.lets_rest(self.leaving or floor.closed):
            while floor.closed and not self.leaving:
                attention.stepping = False
                self._load.leave()
                self._ring.header[PAUSED] = floor.looks_paused
                attention.event.wait()
                attention.clear()
                attention.stepping = True
            self._ring.header[PAUSED] = False
            if self.leaving:
                return False
        return True

    def _notice_cuda(self) -> None:
        """A plain step may start to use CUDA at any time."""
        now = time.monotonic()
        early = self._ring.header[COUNT] <= _FIRST_STEPS_CHECKED_FOR_CUDA
        if early or self._streams.device is None or now >= self._next_cuda_check:
            self._next_cuda_check = now + _CUDA_CHECK_S
            if self._streams.adopt(self._placement.device):
                self._announce_place()

    def _announce_place(self) -> None:
        fell_back = self._placement.asked == AUTO and self._streams.device is None
        why_cpu = why_no_cuda() if fell_back else None
        self._send(
            "placed",
            device=self._streams.device or self._placement.device,
            uuid=self._streams.uuid,
            why_cpu=why_cpu,
            streams_shared=self._job.streams.exhausted,
            unit=self._job.workload.description.unit,
            has_shared=self._worker._has_shared,
            facts=self._commons.gil.facts(),
        )

    def _announce_phase(self, name: str) -> None:
        self._send("phase", name=name)
        self.attention.call()

    def _report(self, error: BaseException) -> None:
        if not isinstance(error, Removed):
            self._send("failed", **refusal(error))

    def _send(self, kind: str, **fields: object) -> None:
        self._commons.channel.send(kind, worker=self._number, **fields)
