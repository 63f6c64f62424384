from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

from gpuwatch.records.evidence import TimeSplit
from gpuwatch.records.readings import GpuReading, GpuReport, MachineReading
from gpuwatch.records.results import Limit, Point, Usl
from gpuwatch.records.steps import DEVICE, DEVICE_WAIT, Steps
from tests.support.events import STARTED, changed, record, row, second, series_of

WORKERS, STEPS, SECONDS = 8, 100, 60


def jittered_steps(chance, at, on_cuda):
    """10 ms, give or take 10%."""
    took = chance.lognormal(np.log(10e6), 0.1, STEPS).astype(np.int64)
    gap = chance.lognormal(np.log(20_000 if on_cuda else 1500), 0.5, STEPS).astype(np.int64)
    end = at * 10**9 + np.cumsum(took + gap)
    device = took - chance.integers(10_000, 90_000, STEPS)
    wait = (took * chance.uniform(0.2, 0.6, STEPS)).astype(np.int64)
    ordinal, items, warm = at * STEPS + np.arange(STEPS), np.full(STEPS, 6.0), np.full(STEPS, True)
    durations = {DEVICE: device, DEVICE_WAIT: wait} if on_cuda else {}
    return Steps(STEPS, ordinal, end - took, end, items, warm, durations)


def one_second(chance, at, on_cuda):
    """The answer changes every second too, as it does in a live session."""

    def noise(kind):
        return {f.name: chance.random() for f in fields(kind) if f.type.startswith("float")}

    workers = range(1, WORKERS + 1)
    split = TimeSplit(**noise(TimeSplit))
    rows = [row(each, **noise(type(row())) | {"items": 600.0}, split=split) for each in workers]
    card = GpuReading(0, "GPU-" + "f" * 36, "NVIDIA H100 80GB HBM3", **noise(GpuReading))
    machine = replace(MachineReading(16, **noise(MachineReading)), core_pct=(50.0,) * 16)
    answer = series_of(
        {},
        points=(Point(workers=WORKERS, steps=at, **noise(Point)),),
        usl=Usl(**noise(Usl)),
        limit=Limit(kind="gil", evidence="e" * 120, advice="a" * 80),
    )
    gpus = GpuReport((card,), None, "550.54") if on_cuda else GpuReport((), "p" * 100)
    steps = {each: jittered_steps(chance, at, on_cuda) for each in workers}
    return changed(answer, at), second(at + 1.0, *rows, machine=machine, gpus=gpus, steps=steps)


@pytest.mark.parametrize("on_cuda", [False, True])
def test_an_hour_of_8_workers_at_100_steps_a_second_takes_under_30_mb(on_cuda):
    chance = np.random.default_rng(0)
    minute = [event for at in range(SECONDS) for event in one_second(chance, at, on_cuda)]
    empty = record([STARTED], Path("empty")).stat().st_size
    size = record([STARTED, *minute]).stat().st_size
    hour_mb = (empty + (size - empty) * 3600 / SECONDS) / 1e6
    print(f"{hour_mb:.1f} MB an hour")
    assert hour_mb < 30
