"""Each built-in workload on a card."""

import pytest

from gpuwatch.records.events import WorkerPlaced
from gpuwatch.records.steps import DEVICE
from tests.gpu.tools import measure
from tests.support.sessions import recorded, recorded_steps

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("mode", ["thread", "process"])
@pytest.mark.parametrize(
    ("name", "items"), [("gemma", 6), ("matmul", 2 * 512**3), ("pyloop", 100_000)]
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
