"""Drives the real engine, with no screen."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

import psutil

from gpuwatch.engine.request import read_request
from gpuwatch.records.events import Second, WorkerPlaced
from gpuwatch.records.steps import Steps
from gpuwatch.session import Session
from gpuwatch.store.files import RunFiles
from gpuwatch.store.reader import read_events

WORKLOADS = Path(__file__).parents[1] / "workloads"


def step(name: str, file: str = "steps.py") -> str:
    return f"{WORKLOADS / file}:{name}"


def eventually(probe, check=bool, timeout_s=90):
    """Poll `probe` until its result is true, or passes `check`, and give that result."""
    deadline = time.monotonic() + timeout_s
    while not check(result := probe()):
        assert time.monotonic() < deadline, f"gave up waiting, with {str(result)[:3000]}"
        time.sleep(0.02)
    return result


def is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def recorded(path: Path | str, kind: type) -> list:
    return [event for event in read_events(Path(path)) if isinstance(event, kind)]


def recorded_steps(path: Path | str, series: int = 1) -> dict[int, Steps]:
    """All of each worker's steps."""
    parts: dict[int, list[Steps]] = {}
    for second in recorded(path, Second):
        for worker, steps in second.steps.items() if second.series == series else ():
            parts.setdefault(worker, []).append(steps)
    return {worker: Steps.join(each) for worker, each in parts.items()}


class Running(contextlib.AbstractContextManager):
    """A live session in the current folder. Options are those of `read_request`."""

    def __init__(self, workload: str, workers: int = 1, csv: Path | None = None, **options):
        self.path = next(p for n in range(1, 99) if not (p := Path(f"{n}.gpuwatch")).exists())
        request = read_request(workload, **options)
        self.session = Session(request, RunFiles(workload, self.path, csv), workers=workers)
        self.result = None

    def __exit__(self, *_):
        self.result = self.session.close()

    def do(self, control: str, *arguments) -> None:
        self.session.command(lambda controls: getattr(controls, control)(*arguments))

    def until(self, check, timeout_s=90):
        return eventually(self.session.snapshot, check, timeout_s)

    def until_states(self, *states: str):
        def shown():
            return [(worker.state, worker.cause) for worker in self.session.snapshot().workers]

        eventually(shown, lambda pairs: sorted(state for state, _ in pairs) == sorted(states))
        return self.session.snapshot()

    def until_point(self, workers: int):
        def point(snapshot):
            points = snapshot.current.points if snapshot.current else ()
            return next((each for each in points if each.workers == workers), None)

        return point(self.until(point))

    def host_pids(self, workers: int) -> dict[tuple[int, int], int]:
        """By series and worker, once so many have been recorded."""

        def placed():
            if not self.path.stat().st_size:
                return {}
            return {(e.series, e.worker): e.pid for e in recorded(self.path, WorkerPlaced)}

        return eventually(placed, lambda pids: len(pids) >= workers)
