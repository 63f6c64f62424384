"""Each built-in workload on a card."""

import pytest

from gpuwatch.records.events import WorkerPlaced
from gpuwatch.records.steps import DEVICE
from tests.built_ins import checks
from tests.gpu.tools import measure
from tests.support.sessions import recorded, recorded_steps

pytestmark = pytest.mark.gpu

CHECKS = checks.named_in("card")


@pytest.mark.parametrize("mode", ["thread", "process"])
@pytest.mark.parametrize(
    ("name", "items"),
    [("adam", 58_066_432), ("gemma", 6), ("hf", 32), ("matmul", 2 * 512**3), ("pyloop", 100_000)],
)
def test_it_runs_on_the_card(card, name, items, mode):
    # pyloop asks for no device, so `auto` would give it none.
    device = "cuda:0" if name == "pyloop" else "auto"
    result = measure(f"gpuwatch_workloads.{name}:{name}", [2], mode=mode, device=device)
    (series,) = result.series
    assert series.device == "cuda:0"
    assert series.points[0].items_per_s == pytest.approx(items * series.points[0].steps_per_s)
    assert {f"GPU-{each.gpu_uuid}" for each in recorded(result.session, WorkerPlaced)} == {card}
    timed = [(each.durations[DEVICE] > 0).all() for each in recorded_steps(result.session).values()]
    assert timed == [True, True]


@pytest.mark.timeout(900)
def test_workers_join_a_series_that_replays_graphs():
    params = {"compile": "reduce-overhead", "cache": "static", "streams": 2, "layers": 2}
    result = measure("gpuwatch_workloads.gemma:gemma", [1, 2, 10], params=params)
    for point in result.series[0].points:
        assert point.items_per_s == pytest.approx(12 * point.steps_per_s)


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("check", CHECKS)
def test_results_on_the_card(tmp_path_factory, check):
    checks.require(check, CHECKS, tmp_path_factory, on_card=True)
