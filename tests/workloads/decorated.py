"""Workloads with set-up, parameters and phases."""

from __future__ import annotations

import json
import os
import threading
import time
from pathlib import Path
from typing import Literal

import gpuwatch


def _note(file, **facts):
    with Path(file).open("a") as out:
        out.write(json.dumps(facts) + "\n")


@gpuwatch.workload(unit="images")
def sleeper(
    worker: gpuwatch.Worker,
    ms: float = 10,
    batch: int = 4,
    label: str = "a,b",
    style: Literal["plain", "fancy"] = "plain",
    loud: bool = False,
):
    """Sleeps, and counts a batch of images."""
    worker.items_per_step = batch
    return lambda: time.sleep(ms / 1000)


@gpuwatch.workload
def saturating(worker, slots: int = 16, ms: float = 10):
    room = worker.shared(lambda: threading.Semaphore(slots))

    def step():
        with room:
            time.sleep(ms / 1000)

    return step


@gpuwatch.workload
def lifecycle(worker):
    worker.shared(lambda: _note("built", pid=os.getpid()))
    _note("set-up", index=worker.index, rank=worker.rank, world_size=worker.world_size)
    yield lambda: time.sleep(0.01)
    _note("cleaned", index=worker.index)


@gpuwatch.workload(unit="tokens")
def uneven(worker):
    """Alternates between 1 and 5 tokens, in two phases."""

    def step():
        worker.items_per_step = 6 - worker.items_per_step
        with worker.phase("read"):
            time.sleep(0.002)
        with worker.phase("write"):
            time.sleep(0.008)

    return step


@gpuwatch.workload
def staggered(worker):
    """Each worker is slower than the one before."""
    return lambda: time.sleep(0.005 * (1 + worker.index))


@gpuwatch.workload
def fails_from(worker, count: int = 3):
    if worker.index + 1 >= count:
        raise MemoryError
    return lambda: time.sleep(0.005)


@gpuwatch.workload
def forgets_the_step(worker):
    pass


@gpuwatch.workload
def compiles_in_turn(worker):
    """Each worker's first step holds a lock for a while."""
    compiler, compiled = worker.shared(threading.Lock), threading.Event()

    def step():
        if not compiled.is_set():
            with compiler:
                time.sleep(0.3)
            compiled.set()
        time.sleep(0.01)

    return step


@gpuwatch.workload
def set_up_computes_until_told(worker):
    if worker.index:
        Path("computing").touch()
        while not Path("go").exists():
            pass
    return lambda: time.sleep(0.01)


@gpuwatch.workload
def compiles_alone(worker):
    """Each worker compiles until told to stop, and notes whether a sibling stepped meanwhile."""
    in_step = worker.shared(set)
    worker._hooks.note("fetching [/b]")
    while not Path("fetched").exists():
        time.sleep(0.01)
    with worker._hooks.compiling():
        began = time.monotonic()
        while not Path(f"compiled-{worker.index}").exists() or time.monotonic() < began + 0.3:
            if in_step:
                Path("disturbed").touch()
            time.sleep(0.001)

    def step():
        in_step.add(worker.index)
        time.sleep(0.05)
        in_step.discard(worker.index)

    return step


@gpuwatch.workload
def refuses(worker, size: int = 1):
    if size > 1:
        raise gpuwatch.UsageError(f"{size} does not fit. Give less.")
    return lambda: time.sleep(0.005)


@gpuwatch.workload
def many_phases(worker):
    def step():
        for number in range(10):
            with worker.phase(f"part {number}"):
                time.sleep(0.001)

    return step


@gpuwatch.workload(unit="chores")
def chore(worker):
    worker.items_per_step = 3
    Path("chore").write_text(str(os.getpid()))

    def step():
        if Path("break").exists():
            raise OSError("the disk is gone")
        time.sleep(0.01)

    return step


@gpuwatch.workload
def needs_a_value(worker, size: int):
    return lambda: None
