"""Watches worker threads from outside their process: how long they run, and what they wait on."""

from __future__ import annotations

import random
import threading
import time
from collections import Counter
from dataclasses import dataclass, field, replace

from gpuwatch.records.evidence import ThreadUsage
from gpuwatch.sensors.scheduler import read_task_file, scheduler_usage, threads_named
from gpuwatch.sensors.waits import Wait, classify_wait

_GLOO_CARRIER = b"pt_gloo_runloop"
_CORE_SHARE = 0.003
_EAGER_CORE_SHARE = 0.02
# Waking up costs more than a read does, so each wake-up reads several threads.
_THREADS_PER_WAKE = 8
_LONGEST_MEAN_PAUSE_S = 0.5


@dataclass
class _Watched:
    pid: int
    tid: int
    gil_span: tuple[int, int] | None
    origin: ThreadUsage | None
    carriers: tuple[int, ...] | None = None  # a rank's threads that carry out its collectives
    counted: ThreadUsage = field(default_factory=ThreadUsage)
    shared_gil_s: float = 0.0
    samples: Counter[Wait] = field(default_factory=Counter)

    def wait(self) -> Wait | None:
        wait = self._wait_of(self.tid)
        # An idle carrier sleeps on its queue with no timeout, which reads as a lock.
        if wait in ("lock", "timed") and any(
            self._wait_of(each) not in ("lock", None) for each in self.carriers or ()
        ):
            return "collective"
        return wait

    def _wait_of(self, tid: int) -> Wait | None:
        return classify_wait(read_task_file(self.pid, tid, "syscall"), self.gil_span)


class ThreadWatcher:
    """Samples the watched threads at random moments, at a cost that their number cannot raise."""

    def __init__(self) -> None:
        self._watched: dict[int, _Watched] = {}
        self._core_share = _CORE_SHARE
        self._closed = False
        self._changed = threading.Condition()
        self._sampler = threading.Thread(target=self._sample, name="thread-watcher", daemon=True)
        self._sampler.start()

    def watch(
        self, pid: int, tid: int, gil_span: tuple[int, int] | None, *, is_rank: bool = False
    ) -> None:
        """Start counting for the thread with native id `tid`, from zero."""
        thread = _Watched(pid, tid, gil_span, origin=scheduler_usage(pid, tid))
        thread.carriers = threads_named(pid, _GLOO_CARRIER) if is_rank else None
        with self._changed:
            self._watched[tid] = thread
            self._changed.notify()

    def forget(self, tid: int) -> None:
        with self._changed:
            self._watched.pop(tid, None)

    def usage(self, tid: int) -> ThreadUsage:
        """The counters since `watch`; empty if they could never be read.

        A thread that has ended keeps its last counters, so that differences never go negative.
        """
        thread = self._watched.get(tid)
        if thread is None or thread.origin is None:
            return ThreadUsage()
        now = scheduler_usage(thread.pid, tid)
        # A thread that ends between two reads answers from another source, or with no switches.
        if now is not None and _continues(now, thread.origin, thread.counted):
            before, thread.counted = thread.counted, now - thread.origin
            if self._shares_gil(thread):
                thread.shared_gil_s += thread.counted.observed_s - before.observed_s
        return replace(
            thread.counted,
            shared_gil_s=thread.shared_gil_s,
            runnable_samples=thread.samples["runnable"],
            gil_samples=thread.samples["gil"],
            lock_samples=thread.samples["lock"],
            timed_samples=thread.samples["timed"],
            other_samples=thread.samples["other"],
            collective_samples=thread.samples["collective"],
            in_group_s=0.0 if thread.carriers is None else thread.counted.observed_s,
        )

    def present_wait(self, tid: int) -> Wait | None:
        """None where the system does not show it."""
        thread = self._watched.get(tid)
        return thread.wait() if thread else None

    def set_eager(self, eager: bool) -> None:
        """Sample about seven times as often, for a sweep's short visits."""
        with self._changed:
            self._core_share = _EAGER_CORE_SHARE if eager else _CORE_SHARE
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._sampler.join(timeout=1.0)

    def _shares_gil(self, thread: _Watched) -> bool:
        with self._changed:
            others = (each for each in self._watched.values() if each is not thread)
            return thread.gil_span is not None and any(each.pid == thread.pid for each in others)

    def _sample(self) -> None:
        chance = random.Random()
        wake_cost_s = 1e-4
        spent_s = time.thread_time()
        while (threads := self._pause(chance, wake_cost_s)) is not None:
            for thread in chance.sample(threads, min(len(threads), _THREADS_PER_WAKE)):
                if wait := thread.wait():
                    thread.samples[wait] += 1
            spent_before_s, spent_s = spent_s, time.thread_time()
            wake_cost_s += 0.1 * (max(spent_s - spent_before_s, 2e-5) - wake_cost_s)

    def _pause(self, chance: random.Random, wake_cost_s: float) -> list[_Watched] | None:
        """Wait for the next moment to sample, and give the threads; None once closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._watched or self._closed)
            if not self._closed:
                mean_s = min(wake_cost_s / self._core_share, _LONGEST_MEAN_PAUSE_S)
                # Random pauses cannot fall into step with a periodic workload.
                self._changed.wait(mean_s * chance.uniform(0.0, 2.0))
            return None if self._closed else list(self._watched.values())


def _continues(now: ThreadUsage, origin: ThreadUsage, counted: ThreadUsage) -> bool:
    same_source = (now.untracked_s > 0) == (origin.untracked_s > 0)
    switches_so_far = origin.voluntary_switches + counted.voluntary_switches
    return same_source and now.voluntary_switches >= switches_so_far
