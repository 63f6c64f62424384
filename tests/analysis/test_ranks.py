import numpy as np
import pytest

from gpuwatch.analysis.answer import with_memory_per_worker
from gpuwatch.analysis.ranks import GroupSteps, straggler
from gpuwatch.engine.worker import WorkerHandle
from gpuwatch.host.collectives import NcclClock
from gpuwatch.records.evidence import ThreadUsage
from gpuwatch.records.results import Point
from gpuwatch.records.steps import Steps


def steps(first, *spans):
    start, end = np.array(spans).T
    count = len(spans)
    ordinal = np.arange(first, first + count)
    return Steps(count, ordinal, start, end, np.full(count, 8.0), np.ones(count, bool))


def test_a_groups_step_counts_once_and_lasts_as_long_as_its_slowest_rank():
    group = GroupSteps()
    assert group.add([[steps(0, (0, 10), (31, 40))], []]) is None

    first = group.add([[], [steps(0, (1, 30))]])
    second = group.add([[steps(2, (50, 55))], [steps(1, (30, 35))]])

    assert (first.count, first.total_items, list(first.latency_ns)) == (1, 8, [29])
    assert (list(second.ordinal), list(second.start_ns), list(second.end_ns)) == ([1], [31], [40])


@pytest.mark.parametrize(
    ("waits", "expected"),
    [([0.5, 0.5, 0.1, 0.45], 2), ([0.3, 0.25], None), ([0.0], None), ([0.05, 0.6], 0)],
)
def test_the_straggler_is_the_rank_that_waits_clearly_least(waits, expected):
    assert straggler(dict(enumerate(waits))) == expected


def test_collectives_and_the_wait_for_peers_are_communication():
    blocked = {"collective_samples": 20, "other_samples": 40, "runnable_samples": 40}
    usage = ThreadUsage(observed_s=10, running_s=4, in_group_s=10, peer_wait_s=1, **blocked)
    assert usage.split().communication == pytest.approx(0.3)
    assert usage.split().other == pytest.approx(0.3)
    assert ThreadUsage(observed_s=10, running_s=4).split().communication is None

    on_gpu = ThreadUsage(observed_s=10, running_s=10, in_group_s=10, device_collective_s=3)
    split = on_gpu.split(device_wait_s=8)
    assert (split.running, split.device, split.communication) == pytest.approx((0.2, 0.5, 0.3))


def test_nccl_time_counts_each_collective_once_and_allows_for_dropped_ones():
    def entries(*ids):
        return [{"record_id": each, "duration_ms": 2.0} for each in ids]

    clock = NcclClock()
    clock.add([*entries(0, 1), {"record_id": 2}])
    assert clock.total_s == pytest.approx(0.004)
    clock.add(entries(1, 2, 3))
    assert clock.total_s == pytest.approx(0.008)
    clock.add(entries(8, 9))
    assert clock.total_s == pytest.approx(0.020)


def test_nccls_share_leaves_out_the_set_up_and_the_report_that_reaches_back_into_it():
    rank = WorkerHandle(1, 0, "cuda:0", 0, rank=0)
    rank.hear_collectives(0.9)
    rank.state = "running"
    for share in (0.8, 0.2, 0.4):
        rank.hear_collectives(share)
    assert rank.with_collectives(ThreadUsage(observed_s=2)).device_collective_s == pytest.approx(
        0.6
    )


def test_memory_per_worker_is_against_the_smallest_count_that_has_a_reading():
    readings = {1: None, 2: 1000.0, 4: 1600.0}
    points = with_memory_per_worker([Point(workers=n, memory_mib=m) for n, m in readings.items()])
    assert [point.memory_per_worker_mib for point in points] == [None, None, 300]
