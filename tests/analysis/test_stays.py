from dataclasses import replace

from gpuwatch.analysis.stays import Stays
from gpuwatch.records.events import WorkerStatus
from tests.support.events import row, second, steps_taking
from tests.support.recordings import visit


def test_a_step_counts_only_if_it_is_warm_and_wholly_inside_one_count():
    (one, alone, _), (two, both, _) = visit(0, 1, 1, 100), visit(0, 1, 2, 100)
    warming = (*alone.workers, WorkerStatus(worker=2, state="warming"))
    took_ms = [50, 100, 110, 120, 130, 140, 150, 160]  # ending at 0.05, 0.15, ..., 0.8 and 0.96 s
    steps = steps_taking([ms * 10**6 for ms in took_ms], warm=[ms != 100 for ms in took_ms])
    stays = Stays()
    for event in (
        one,
        alone,
        replace(two, elapsed_s=0.3),
        replace(both, elapsed_s=0.31, workers=warming),
        replace(both, elapsed_s=0.5),
        replace(two, elapsed_s=0.9, paused=True),
        second(1.0, row(), steps={1: steps}),
    ):
        stays.take(event)

    found = {
        key: [(each.count, each.mean_ms) for each in v] for key, v in stays.latencies().items()
    }
    assert found == {(1, 1): [(1, 110)], (1, 2): [(2, 145)]}
