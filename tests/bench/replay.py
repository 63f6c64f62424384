"""The size of an hour of 8 workers at 100 steps a second each, and how soon it opens and seeks."""

import random
import shutil
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpuwatch.records import events
from gpuwatch.records.readings import GpuProcess, GpuReading, GpuReport
from gpuwatch.replay import Player
from gpuwatch.store.database import Database
from gpuwatch.store.names import sessions_folder
from gpuwatch.store.reader import read_events
from gpuwatch.store.timeline import Timeline
from gpuwatch.store.writer import SessionWriter
from tests.bench.report import row, spread
from tests.store.test_size import STEPS, WORKERS, one_second
from tests.support.dashboard import Dashboard, run_piped
from tests.support.events import STARTED
from tests.support.replays import played

HOUR_S, SAMPLE_S, ROUNDS, LISTED = 3600, 180, 3, 300
# Whether steps have CUDA's columns, whether they have two phases, and how many cards there are.
CASES = {
    "CPU": (False, False, 0),
    "CPU, 2 phases, 8 cards": (False, True, 8),
    "CUDA, 1 card": (True, False, 1),
    "CUDA, 8 cards": (True, False, 8),
    "CUDA, 2 phases, 1 card": (True, True, 1),
    "CUDA, 2 phases, 8 cards": (True, True, 8),
}


def card(chance, index, at):
    """A busy H100. NVML gives whole numbers, but for power, energy and GPM's figures."""
    whole = {name: float(chance.integers(40, 99)) for name in ("util_pct", "temp_c")}
    gpm = {f"{name}_pct": 100 * chance.random() for name in ("sm", "occupancy", "tensor", "dram")}
    process = GpuProcess(400_000 + index, "python", 2048.0, whole["util_pct"], True)
    return GpuReading(
        index, f"GPU-{index:036x}", "NVIDIA H100 80GB HBM3", age_s=chance.random(),
        mem_mib=2600.6875, mem_total_mib=81559.0, power_w=300 + chance.random(),
        power_limit_w=700.0, energy_j=300.123 * at, clock_mhz=1980.0, max_clock_mhz=1980.0,
        mem_clock_mhz=2619.0, throttled=False, clock_events=0, processes=(process,), **whole, **gpm,
    )  # fmt: skip


def with_phases(chance, steps):
    took = steps.end_ns - steps.start_ns
    prefill = (took * chance.normal(0.3, 0.03, STEPS)).astype(np.int64)
    decode = took - prefill - chance.integers(10_000, 60_000, STEPS)
    phases = {"phase:prefill": prefill, "phase:decode": decode}
    return replace(steps, durations={**steps.durations, **phases})


def write_session(path, seconds, on_cuda, phased, cards):
    chance = np.random.default_rng(0)
    asked = {"series": 1, "workload": "model", "mode": "thread", "paused": False}
    states = tuple(events.WorkerStatus(worker=n + 1, state="running") for n in range(WORKERS))
    batch = [
        STARTED,
        events.Asked(elapsed_s=0.0, workers=WORKERS, **asked),
        events.Roster(elapsed_s=0.0, series=1, workers=states),
    ]
    with closing(SessionWriter(path)) as writer:
        for at in range(seconds):
            answer, second = one_second(chance, at, on_cuda)
            phases_ms = {"prefill": 3.0123, "decode": 6.9876} if phased else None
            rows = tuple(replace(each, phases_ms=phases_ms) for each in second.rows)
            steps = {n: with_phases(chance, s) if phased else s for n, s in second.steps.items()}
            gpus = GpuReport(tuple(card(chance, n, at) for n in range(cards)), None, "550.54")
            second = replace(second, rows=rows, steps=steps, gpus=gpus if cards else second.gpus)
            point = replace(answer.series.points[0], phases_ms=phases_ms, time_split=None)
            series = replace(answer.series, points=(point,), best_workers=WORKERS)
            batch += [replace(answer, series=series), second]
            if at % 60 == 59:
                writer.write(batch)
                batch = []
        writer.write([*batch, events.SessionEnded(elapsed_s=seconds)])
    return path


def hour_mb(name):
    empty, sample = (
        write_session(Path(f"{name}-{seconds}"), seconds, *CASES[name]).stat().st_size
        for seconds in (0, SAMPLE_S)
    )
    return (empty + (sample - empty) * HOUR_S / SAMPLE_S) / 1e6


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def open_s(path):
    start = time.perf_counter()
    with Dashboard("open", str(path)) as screen:
        screen.see("Best: ", "8 running")
        return time.perf_counter() - start


def main():
    for name in CASES:
        size_mb = hour_mb(name)
        row(f"an hour, MB: {name}", f"{size_mb:.1f}", "under 30", size_mb < 30)
    hour = write_session(Path("hour"), HOUR_S, True, True, 8)
    minute = write_session(Path("minute"), 60, True, True, 8)
    opening = [(open_s(hour), open_s(minute)) for _ in range(ROUNDS)]
    hours_s = [each for each, _ in opening]
    row("the largest hour on screen, s", spread(hours_s, 2), "under 2", max(hours_s) < 2)
    row("  over a session of one minute", spread([a / b for a, b in opening], 2))

    whole_s = timed(lambda: played(list(read_events(hour)), [HOUR_S]))
    with Database(hour) as database:
        player = Player(Timeline(database))
        times_s = sorted(random.Random(0).sample(range(HOUR_S), 20), reverse=True)
        seeks_s = [timed(player.snapshot_at, each) for each in times_s]
    row("a seek, s", spread(seeks_s))
    row("  over playing the whole hour", spread([each / whole_s for each in seeks_s]))

    none_s = timed(run_piped, "open")
    sessions_folder().mkdir(parents=True)
    for number in range(LISTED):
        shutil.copy(minute, sessions_folder() / f"{number}.gpuwatch")
    listing_s = timed(run_piped, "open")
    row(f"listing {LISTED} sessions, s", f"{listing_s:.2f}")
    row("  over listing none", f"{listing_s / none_s:.2f}")
