"""The timed loops. What runs between two clock readings is in every figure, so keep it bare."""

from __future__ import annotations

from time import monotonic_ns

from gpuwatch.host import ring as layout
from gpuwatch.host.api import Worker
from gpuwatch.host.cuda import Streams, wait_for_other_device
from gpuwatch.host.floor import Attention
from gpuwatch.host.loading import Step
from gpuwatch.host.loads import Loop
from gpuwatch.host.phases import Phases
from gpuwatch.host.ring import CAPACITY, COUNT, RingWriter


class Stepper:
    def __init__(
        self,
        step: Step,
        worker: Worker,
        ring: RingWriter,
        streams: Streams,
        phases: Phases,
        load: Loop,
        other_device: str | None,
    ) -> None:
        self._step = step
        self._worker = worker
        self._ring = ring
        self._streams = streams
        self._phases = phases
        self._load = load
        self._other_device = other_device
        self._columns: dict[int, memoryview] = {}
        self.returned: type = type(None)  # what the latest detailed step gave

    @property
    def needs_detail(self) -> bool:
        on_device = self._streams.device or self._other_device
        return bool(on_device or self._phases.in_use or self._load.paced)

    def run_plain(self, most: int, attention: Attention) -> None:
        """Run up to `most` steps that need no more than a start and an end."""
        step, worker, clock, ring = self._step, self._worker, monotonic_ns, self._ring
        header, starts, ends, items = ring.header, ring.starts, ring.ends, ring.items
        count = header[COUNT]
        first = count % CAPACITY
        for slot in range(first, min(first + most, CAPACITY)):
            if attention.wanted:
                return
            starts[slot] = clock()
            step()
            ends[slot] = clock()
            items[slot] = worker.items_per_step
            header[COUNT] = count = count + 1

    def run_detailed(self, arrival_ns: int) -> tuple[int, int]:
        """Run one step, with its device work and phases. Give its start and end."""
        ring, streams = self._ring, self._streams
        slot = ring.header[COUNT] % CAPACITY
        on_cuda = streams.device is not None
        self._phases.begin_step()
        with self._load.turn():
            first_event = streams.begin_step() if on_cuda else None
            start_ns = ring.starts[slot] = monotonic_ns()
            self.returned = type(self._step())
            launched_ns = end_ns = monotonic_ns()
            if on_cuda:
                last_event = streams.mark()
                streams.wait()
                end_ns = monotonic_ns()
            elif self._other_device:
                wait_for_other_device(self._other_device)
                end_ns = monotonic_ns()
        ring.ends[slot] = end_ns
        ring.items[slot] = self._worker.items_per_step
        if arrival_ns:
            self._column(layout.ARRIVAL)[slot] = arrival_ns
        if on_cuda or self._other_device:
            self._column(layout.LAUNCHED)[slot] = launched_ns
        if on_cuda:
            self._column(layout.DEVICE)[slot] = streams.between_ns(first_event, last_event)
        self._phases.write(slot)
        ring.header[COUNT] += 1
        return start_ns, end_ns

    def _column(self, column: int) -> memoryview:
        if column not in self._columns:
            self._columns[column] = self._ring.use(column)
        return self._columns[column]
