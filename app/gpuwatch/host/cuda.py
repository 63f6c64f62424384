"""Every stream and event call. A step ends when its device work ends."""

from __future__ import annotations

import threading
from collections import defaultdict
from typing import Any

from gpuwatch.host.devices import loaded_torch

# torch deals streams out in turn from a pool of this size.
STREAMS_PER_DEVICE = 32


def select_device(device: str) -> None:
    """Make a bare "cuda" mean this device in the calling thread."""
    torch = loaded_torch()
    if torch is not None and device.startswith("cuda:"):
        torch.cuda.set_device(device)


class StreamPool:
    """Reuses the streams of workers that left, so that churn never makes two workers share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free: defaultdict[int, list[Any]] = defaultdict(list)
        self._made: defaultdict[int, int] = defaultdict(int)

    @property
    def exhausted(self) -> bool:
        with self._lock:
            return any(made > STREAMS_PER_DEVICE for made in self._made.values())

    def take(self, cuda: Any, index: int) -> Any:
        with self._lock:
            if self._free[index]:
                return self._free[index].pop()
            self._made[index] += 1
        return cuda.Stream(index)

    def give_back(self, index: int, stream: Any) -> None:
        with self._lock:
            self._free[index].append(stream)


class Streams:
    """One worker's stream on each card that holds tensors. The first card is the worker's own."""

    def __init__(self, pool: StreamPool) -> None:
        self._pool = pool
        self._cuda: Any = None
        self._streams: dict[int, Any] = {}
        self._borrowed: dict[int, Any] = {}
        self._own: Any = None
        self._events: list[Any] = []
        self._events_used = 0
        self.device: str | None = None
        self.uuid: str | None = None

    def adopt(self, device: str | None) -> bool:
        """Take a stream on `device` and on each card that has come into use. True if any is new."""
        torch = loaded_torch()
        named = [int(device[5:])] if device and device.startswith("cuda:") else []
        if torch is None or not (named or torch.cuda.is_initialized()):
            return False
        cuda = self._cuda = torch.cuda
        # A step may name any card itself, and waiting on the wrong one would time only launches.
        in_use = [index for index in range(cuda.device_count()) if cuda.memory_reserved(index)]
        fresh = [index for index in dict.fromkeys(named + in_use) if index not in self._streams]
        for index in fresh:
            self._open(index)
        if fresh and self._own is None:
            self._own = self._streams[fresh[0]]
            self.device = f"cuda:{fresh[0]}"
            self.uuid = str(cuda.get_device_properties(fresh[0]).uuid)
        return bool(fresh)

    def _open(self, index: int) -> None:
        cuda = self._cuda
        # A side stream does not wait for the default one, where the set-up ran.
        cuda.synchronize(index)
        stream = cuda.current_stream(index)
        if stream == cuda.default_stream(index):
            stream = self._borrowed[index] = self._pool.take(cuda, index)
            # set_stream also changes the current device, which the `with` puts back.
            with cuda.device(index):
                cuda.set_stream(stream)
        self._streams[index] = stream

    def begin_step(self) -> Any:
        self._events_used = 0
        return self.mark()

    def mark(self) -> Any:
        """An event on the worker's stream, good until the next step begins."""
        if self._events_used == len(self._events):
            self._events.append(self._cuda.Event(enable_timing=True))
        event = self._events[self._events_used]
        self._events_used += 1
        event.record(self._own)
        return event

    def wait(self) -> None:
        """Wait for this worker's work alone, never for the whole device."""
        for stream in self._streams.values():
            stream.synchronize()

    @staticmethod
    def between_ns(first: Any, second: Any) -> int:
        return round(float(first.elapsed_time(second)) * 1e6)

    def close(self) -> None:
        while self._borrowed:
            self._pool.give_back(*self._borrowed.popitem())


def wait_for_other_device(device: str) -> None:
    """Devices such as "mps" have no stream per worker, so the wait is for the whole device."""
    if torch := loaded_torch():
        backend = torch.get_device_module(torch.device(device))
        backend.synchronize(*([device] if backend.device_count() > 1 else []))
