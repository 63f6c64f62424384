"""`export` of 1 and 10 hours of 8 workers at 100 steps a second, against Python's csv module."""

import csv
import os
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from gpuwatch.records.readings import GpuReading, GpuReport
from gpuwatch.records.steps import DEVICE, DEVICE_WAIT
from tests.bench.report import row
from tests.support import events
from tests.support.dashboard import GPUWATCH
from tests.support.events import STARTED, record, steps_taking

WORKERS, STEPS, HOUR_S = 8, 100, 3600
BASELINE_ROWS = 200_000
KEYS = {"answers": "id", "points": "answer", "seconds": "id"} | dict.fromkeys(
    ("machine_readings", "gpu_readings", "worker_rows", "step_blocks"), "second"
)


def one_second(chance, at):
    """Steps of about 10 ms on CUDA, and an answer that moves, as in a live session."""
    numbers, steps = range(1, WORKERS + 1), {}
    for worker in numbers:
        took = chance.lognormal(np.log(10e6), 0.1, STEPS)
        on_cuda = {DEVICE: took - 50_000, DEVICE_WAIT: took * chance.uniform(0.2, 0.6, STEPS)}
        steps[worker] = steps_taking(took, from_ns=at * 10**9, **on_cuda)
    times = dict.fromkeys(("mean_ms", "p50_ms", "p99_ms", "max_ms"), 10 + chance.random())
    rows = (events.row(each, steps=STEPS, gpu=0, **times) for each in numbers)
    cards = GpuReport((GpuReading(0, util_pct=50.0, mem_mib=1e3, power_w=99 + chance.random()),))
    answer = events.changed(events.series_of({WORKERS: 800 + chance.random()}), at)
    return answer, events.second(at + 1.0, *rows, gpus=cards, steps=steps)


def record_hours(hours, path):
    """One made-up minute, copied inside the file. Its steps have a late hour's long numbers."""
    chance = np.random.default_rng(0)
    minute = [event for at in range(60) for event in one_second(chance, 5 * HOUR_S + at)]
    with closing(sqlite3.connect(record([STARTED, *minute], path))) as database, database:
        for table, key in KEYS.items():
            names = [column[1] for column in database.execute(f"PRAGMA table_info({table})")]
            moved = ", ".join(
                f"{name} + ?1" * (name in (key, "elapsed_s")) or name for name in names
            )
            copy = f"INSERT INTO {table} SELECT {moved} FROM {table} WHERE {key} <= 60"
            database.executemany(copy, ((by,) for by in range(60, round(hours * HOUR_S), 60)))
    return path


def export(path, table):
    """CPU seconds, peak MiB and rows."""
    command = [*GPUWATCH, "export", path, "--table", table]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as running:
        lines = sum(chunk.count(b"\n") for chunk in iter(lambda: running.stdout.read(1 << 20), b""))
        _, status, usage = os.wait4(running.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, lines - 1


def csv_module_s_per_row():
    """Only the writing, of a row like the steps table's."""
    cells = [1, 8, 3, None, "false", 1, 12345, 1234.567891, 1234.577891, 10.123, 6, "true", None]
    began = time.process_time()
    with Path(os.devnull).open("w", newline="") as file:
        csv.writer(file).writerows([*cells, 10.087, 4.321] for _ in range(BASELINE_ROWS))
    return (time.process_time() - began) / BASELINE_ROWS


def main(hours=1.0):
    paths = [record_hours(hours * times, Path(f"{times}.gpuwatch")) for times in (1, 10)]
    for table in ("steps", "session", "devices"):
        (short_s, short_mib, rows), (long_s, long_mib, all_rows) = (export(p, table) for p in paths)
        times, growth = long_s / short_s, long_mib / short_mib
        found = f"{short_s:.1f} and {long_s:.1f} s: {times:.1f}x"
        row(f"{table}: CPU time of {hours:g} h and of ten times that", found, "11x", times <= 11)
        found = f"{short_mib:.0f} and {long_mib:.0f} MiB"
        row(f"{table}: peak memory", found, "no growth", growth <= 1.2)
        if table == "steps":
            assert 10 * rows == all_rows == round(10 * hours * HOUR_S) * WORKERS * STEPS
            share = long_s / all_rows / csv_module_s_per_row()
            found = f"{all_rows / long_s:,.0f} rows/s, {share:.2f}x"
            row("steps: against the csv module's writing alone", found)
