"""Step times and streams on a card."""

from pathlib import Path

import numpy as np
import pytest

from gpuwatch.records.steps import DEVICE, DEVICE_WAIT, PHASE_PREFIX
from tests.gpu.tools import measure, until_settled, workload
from tests.support.sessions import Running, recorded_steps

pytestmark = pytest.mark.gpu

# No card's clock is fast enough to run the workloads' kernel in less.
KERNEL_AT_LEAST_MS = 10


def test_step_time_agrees_with_cuda_events():
    result = measure(workload("self_timed"), [1])
    events_ms = np.median(np.loadtxt(Path("events-ms.txt")))
    assert events_ms > KERNEL_AT_LEAST_MS
    assert result.series[0].points[0].p50_ms == pytest.approx(events_ms, rel=0.1)
    durations = recorded_steps(result.session)[1].durations
    for name in (DEVICE, DEVICE_WAIT, PHASE_PREFIX + "spin"):
        assert np.median(durations[name]) / 1e6 == pytest.approx(events_ms, rel=0.1), name


@pytest.mark.parametrize("name", ["spin", "plain", "graphed"])
def test_the_streams_of_threads_overlap(name):
    one, four = measure(workload(name), [1, 4], device="auto").series[0].points
    assert min(one.p50_ms, four.p50_ms) > KERNEL_AT_LEAST_MS
    assert four.speedup > 2


def test_a_worker_captures_its_graph_while_others_replay_theirs():
    with Running(workload("graphed"), device="cuda:0") as run:
        for count in (1, 2, 4):
            run.do("set_count", count)
            assert until_settled(run, count) == {}
        assert run.until_point(4).p50_ms > KERNEL_AT_LEAST_MS
