"""bloom, gpt2 and burst on cards, with NCCL."""

import subprocess
import sys

import pytest

from tests.gpu.tools import measure
from tests.ranks.launch import run_checks
from tests.ranks.plan_files import TINY, write_plan

pytestmark = pytest.mark.gpu


def test_one_card_gives_the_results_of_the_cpu(tmp_path):
    run_checks("checks_as_one_rank", tmp_path, ranks=1, device="auto")


def test_two_cards_give_the_results_of_the_cpu(tmp_path):
    probe = "import sys, torch; sys.exit(torch.cuda.device_count() < 2)"
    if subprocess.run([sys.executable, "-c", probe]).returncode:
        pytest.skip("Needs two NVIDIA cards")
    run_checks("checks_in_a_group", tmp_path, ranks=2, device="auto")


@pytest.mark.parametrize(("mode", "workers"), [("thread", 2), ("rank", 1)])
@pytest.mark.parametrize(("name", "items"), [("bloom", 64), ("gpt2", 512), ("burst", 32)])
def test_it_runs_on_the_card(name, items, mode, workers):
    plan = {"plan": str(write_plan("plan.json", [1] * 4, gpus=1)), **TINY}
    params = {"bloom": {"backward": True}, "gpt2": {}, "burst": plan}[name]
    result = measure(f"gpuwatch_workloads.{name}:{name}", [workers], mode=mode, params=params)
    (series,) = result.series
    assert series.device == "cuda:0"
    assert series.points[0].items_per_s == pytest.approx(items * series.points[0].steps_per_s)
