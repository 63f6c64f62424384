"""Forked workers on the real torch and transformers."""

import json
import shutil
from pathlib import Path

import pytest

from gpuwatch.records.events import Logged
from tests.support.sessions import Running, recorded

pytestmark = pytest.mark.slow

REPORT = """
import json, os, sys
from pathlib import Path

import gpuwatch


def report(worker, output, had):
    import torch

    facts = {
        "output": output.flatten().tolist(), "had": had, "drawn": torch.rand(1).item(),
        "threads": torch.get_num_threads(),
        "maps_weights": "gpuwatch-weights" in Path("/proc/self/maps").read_text(),
    }
    Path(f"{worker.index}.json").write_text(json.dumps(facts))


@gpuwatch.workload()
def gemma(worker: gpuwatch.Worker):
    from gpuwatch_workloads.gemma import gemma

    had = "transformers.models.gemma.modeling_gemma" in sys.modules
    step = gemma(worker, layers=2)
    report(worker, step(), had)
    return step


@gpuwatch.workload()
def compiled(worker: gpuwatch.Worker):
    had = "torch._dynamo" in sys.modules
    import torch

    function, values = torch.compile(lambda x: 2 * x + 1), torch.arange(3.0)
    report(worker, function(values), had)
    return lambda: function(values)
"""


def spawned_and_two_forks(name, **options):
    Path("report.py").write_text(REPORT)
    with Running(f"report.py:{name}", mode="process", start_method="preload", **options) as run:
        run.until(lambda snapshot: snapshot.current and snapshot.current.points, timeout_s=300)
        run.do("add", 2)
        run.until_point(3)
    assert [each.text for each in recorded(run.path, Logged) if each.level == "warning"] == []
    assert run.result.series[0].start_method == "preload"
    everyone = [json.loads(Path(f"{index}.json").read_text()) for index in range(3)]
    assert [each["had"] for each in everyone] == [False, True, True]
    assert len({each["drawn"] for each in everyone}) == 3
    return everyone


def test_forks_of_gemma_give_the_spawned_one_s_logits_from_shared_weights():
    first, *forks = spawned_and_two_forks("gemma", share_weights=True, intra_op=2)
    assert len(set(first["output"])) > 50
    for each in forks:
        assert each["output"] == first["output"]
        assert (each["threads"], each["maps_weights"]) == (2, True)


def test_forks_compile():
    if not shutil.which("g++"):
        pytest.skip("needs a C++ compiler")
    assert [each["output"] for each in spawned_and_two_forks("compiled")] == [[1, 3, 5]] * 3
