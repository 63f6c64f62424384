"""--share-weights, from the engine down."""

from pathlib import Path

import pytest

import gpuwatch
from tests.support.sessions import Running

WORKLOADS = Path(__file__).with_name("workloads.py")


def test_the_memory_of_three_processes_shows_one_copy():
    def memory_mib(share_weights):
        options = {"mode": "process", "device": "cpu", "seconds": 1, "repeats": 1}
        result = gpuwatch.sweep(
            f"{WORKLOADS}:table", workers=[3], share_weights=share_weights, **options
        )
        return result.series[0].points[0].memory_mib

    assert memory_mib(False) - memory_mib(True) == pytest.approx(2 * 128, abs=40)


@pytest.mark.slow
def test_four_processes_with_shared_weights_get_the_logits_of_one():
    options = {"mode": "process", "device": "cpu", "share_weights": True}
    with Running(f"{WORKLOADS}:checked_gemma", 4, **options) as run:
        run.until(
            lambda now: [w.state in ("running", "failed") for w in now.workers] == [True] * 4, 200
        )
        assert run.until_point(4).steps > 0
        snapshot = run.session.snapshot()
    assert [each.cause for each in snapshot.workers] == [None] * 4
    assert snapshot.problems_total == 0
    assert len(list(Path().glob("built-*"))) == 1
