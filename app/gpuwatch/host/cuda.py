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
    torch, index = loaded_torch(), _card_of(device)
    # set_device makes a context of some 500 MB, even on a card that the workload never uses.
    if torch is not None and index is not None and index != torch.cuda.current_device():
        torch.cuda.set_device(index)


def _card_of(device: str | None) -> int | None:
    return int(device[5:]) if device and device.startswith("cuda:") else None


def _holds_tensors(cuda: Any, index: int) -> bool:
    # memory_reserved gives the same figure, but flattens and sorts them all with the GIL held.
    return bool(cuda.memory_stats_as_nested_dict(index)["reserved_bytes"]["all"]["current"])


class StreamPool:
    """Counts the holders of each stream, so that workers share one only when none is left."""

    def __init__(self, *, urgent: bool = False) -> None:
        # The default priority is the lowest, so a background job is outranked by raising the rest.
        self._priority = {"priority": -1} if urgent else {}
        self._lock = threading.Lock()
        self._holders: defaultdict[int, dict[Any, int]] = defaultdict(dict)
        self.dealt_cards: set[int] = set()

    @property
    def exhausted(self) -> bool:
        with self._lock:
            return any(count > 1 for card in self._holders.values() for count in card.values())

    def take(self, cuda: Any, index: int) -> Any:
        with self._lock:
            holders = self._holders[index]
            # The workload may draw from torch's pool too, so the next stream can be one of ours.
            for _ in range(STREAMS_PER_DEVICE):
                if 0 in holders.values():  # a leaver's stream comes with its cached memory
                    break
                holders.setdefault(cuda.Stream(index, **self._priority), 0)
            stream = min(holders, key=holders.__getitem__)
            holders[stream] += 1
            return stream

    def give_back(self, index: int, stream: Any) -> None:
        with self._lock:
            self._holders[index][stream] -= 1


class Streams:
    """One worker's stream on each card that holds tensors. The first card is the worker's own."""

    def __init__(self, pool: StreamPool) -> None:
        self._pool = pool
        self._cuda: Any = None
        self._cards: set[int] = set()
        self._borrowed: dict[int, Any] = {}
        self._own: Any = None
        self._others: list[Any] = []
        self._stepping = False
        self._events: list[Any] = []
        self._events_used = 0
        self.device: str | None = None
        self.uuid: str | None = None

    def adopt(self, device: str | None) -> bool:
        """Take a stream on `device` and on each card that has come into use. True if any is new.

        The first call must come right after the set-up.
        """
        after_set_up, self._stepping = not self._stepping, True
        fresh = self._fresh_cards(device)
        for index in fresh:
            if self._own is None:
                self._own = self._open(index, after_set_up)
                self.device = f"cuda:{index}"
                self.uuid = str(self._cuda.get_device_properties(index).uuid)
            elif index in self._pool.dealt_cards:
                # Its streams are for the workers dealt to it. Stray work is still waited for.
                self._others.append(self._cuda.current_stream(index))
            else:
                self._others.append(self._open(index, after_set_up))
            self._cards.add(index)
        return bool(fresh)

    def _fresh_cards(self, device: str | None) -> list[int]:
        torch, named = loaded_torch(), _card_of(device)
        if torch is None or (named is None and (device or not torch.cuda.is_initialized())):
            return []
        cuda = self._cuda = torch.cuda
        if named is not None:
            self._pool.dealt_cards.add(named)
            cuda.init()
        # A step may name any card itself, and waiting on the wrong one would time only launches.
        cards = sorted(set(range(cuda.device_count())) - self._cards, key=lambda at: at != named)
        return [index for index in cards if index == named or _holds_tensors(cuda, index)]

    def _open(self, index: int, after_set_up: bool) -> Any:
        cuda = self._cuda
        stream = cuda.current_stream(index)
        # A side stream does not wait for the work that came before it.
        if after_set_up:
            cuda.synchronize(index)
        else:  # outside the set-up lock, that would break a sibling's graph capture
            stream.synchronize()
        if stream == cuda.default_stream(index):
            stream = self._borrowed[index] = self._pool.take(cuda, index)
            # set_stream also changes the current device, which the `with` puts back.
            with cuda.device(index):
                cuda.set_stream(stream)
        return stream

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
        self._own.synchronize()
        for stream in self._others:
            # Most are idle, and a wait would give up the GIL for nothing.
            if not stream.query():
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
