"""torch.cuda, with the side effects and refusals of the real one."""

import contextlib
import threading
import time
from types import SimpleNamespace

from torch._cards import CARDS, MEMORY_BYTES, log, sleep_until


class OutOfMemoryError(RuntimeError):
    pass


class _Current(threading.local):
    def __init__(self):
        self.card = 0
        self.streams = {}
        self.capture = None


_current = _Current()
_initialized = False


def init():
    global _initialized
    if not CARDS:
        raise RuntimeError("No CUDA GPUs are available")
    _initialized = True


def _index(place):
    init()
    index = _current.card if place in (None, "cuda") else int(str(place).removeprefix("cuda:"))
    if index >= len(CARDS):
        raise RuntimeError("CUDA error: invalid device ordinal")
    return index


def is_available():
    return bool(CARDS)


def is_initialized():
    return _initialized


def device_count():
    return len(CARDS)


def current_device():
    return _index(None)


def set_device(place):
    _current.card = _index(place)
    log("set_device", _current.card)


@contextlib.contextmanager
def device(place):
    before, _current.card = _current.card, _index(place)
    try:
        yield
    finally:
        _current.card = before


def get_device_properties(place):
    return SimpleNamespace(uuid=CARDS[_index(place)].uuid, total_memory=MEMORY_BYTES)


def memory_stats_as_nested_dict(place):
    if not _initialized:
        return {}
    return {"reserved_bytes": {"all": {"current": CARDS[_index(place)].reserved_bytes}}}


def _allocate(place, size):
    card = CARDS[index := _index(place)]
    log("allocate", index)
    if card.reserved_bytes + size > MEMORY_BYTES:
        raise OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size >> 30} GiB.")
    card.reserved_bytes += size


def _sleep(cycles):
    if _current.capture is not None:
        _current.capture.append(cycles)
        return
    stream = current_stream()
    log("launch", stream.device_index, stream.stream_id)
    CARDS[stream.device_index].launch(stream.stream_id, cycles)


def synchronize(place=None):
    log("wait_for_device", index := _index(place))
    sleep_until(CARDS[index].done_ns())


class Stream:
    def __init__(self, device=None, *, stream_id=None, priority=0):
        self.device_index = _index(device)
        self._card = CARDS[self.device_index]
        self.stream_id = self._card.draw_stream() if stream_id is None else stream_id
        if priority:
            log("urgent_stream", self.device_index, self.stream_id)

    def __eq__(self, other):
        return (self.device_index, self.stream_id) == (other.device_index, other.stream_id)

    def __hash__(self):
        return hash((self.device_index, self.stream_id))

    def _done_ns(self):
        return self._card.done_ns(self.stream_id)

    def query(self):
        return self._done_ns() <= time.monotonic_ns()

    def synchronize(self):
        log("wait_for_stream", self.device_index, self.stream_id)
        sleep_until(self._done_ns())


def default_stream(place=None):
    return Stream(place, stream_id=0)


def current_stream(place=None):
    return _current.streams.get(_index(place)) or default_stream(place)


def set_stream(stream):
    _current.card = stream.device_index
    _current.streams[stream.device_index] = stream


class Event:
    def __init__(self, enable_timing=False):
        self._timing = enable_timing
        self._card = None
        self._at_ns = None

    def record(self, stream=None):
        stream = stream or current_stream()
        if self._card not in (None, stream.device_index):
            raise RuntimeError("Event device does not match recording stream's device")
        self._card = stream.device_index
        self._at_ns = max(time.monotonic_ns(), stream._done_ns())

    def elapsed_time(self, end):
        if not (self._timing and end._timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'")
        if max(self._at_ns, end._at_ns) > time.monotonic_ns():
            raise RuntimeError("Both events must be completed before calculating elapsed time")
        return (end._at_ns - self._at_ns) / 1e6


class CUDAGraph:
    def __init__(self):
        self._kernels = []

    def replay(self):
        for cycles in self._kernels:
            _sleep(cycles)


@contextlib.contextmanager
def graph(captured, capture_error_mode="global"):
    synchronize()
    _current.capture = captured._kernels
    try:
        yield
    finally:
        _current.capture = None
