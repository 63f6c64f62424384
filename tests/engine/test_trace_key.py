import json
from pathlib import Path

from gpuwatch.records.events import Traced
from tests.support.sessions import Running, recorded, recorded_steps

SLOW_WHEN_TRACED = """
import time, torch
factor = torch.ones(8, 8)
def step():
    factor @ factor
    time.sleep(2.0 if torch.autograd._profiler_enabled() and not done else 0.01)
    done.extend([1] * torch.autograd._profiler_enabled())
done = []
"""


def test_the_chosen_worker_is_traced_and_its_traced_steps_enter_no_point():
    Path("work.py").write_text(SLOW_WHEN_TRACED)
    with Running("work.py:step", 2) as run:
        run.until_point(2)
        run.do("trace", 2)
        assert run.until(lambda now: now.workers[1].age_s).workers[1].note == "tracing"
        trace = run.until(lambda now: now.trace).trace
        run.until(lambda now: now.current.points[0].visits > 1)

    assert trace.worker == 2
    assert "aten::mm" in [each.name for each in trace.operators]
    assert json.loads(Path(trace.path).read_text())["traceEvents"]
    assert recorded(run.path, Traced) == [trace]
    steps = recorded_steps(run.path)[2]
    assert steps.latency_ns[~steps.warm].max() >= 2e9
    assert run.result.series[0].points[0].max_ms < 2000
