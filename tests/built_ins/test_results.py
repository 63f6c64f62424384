"""The built-in workloads compute what they say."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpuwatch
from gpuwatch_workloads.gemma import gemma
from gpuwatch_workloads.pyloop import pyloop

CHECKS_FILE = Path(__file__).with_name("checks.py")
CHECKS = re.findall(r"^def (check_\w+)", CHECKS_FILE.read_text(), re.MULTILINE)


def python(*arguments):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    report = tmp_path_factory.mktemp("checks") / "failures.json"
    python(CHECKS_FILE, report, *CHECKS)
    return json.loads(report.read_text())


@pytest.mark.parametrize("check", CHECKS)
def test_with_the_real_torch(failures, check):
    if failures[check]:
        pytest.fail(failures[check], pytrace=False)


@pytest.mark.parametrize("count", [1, 2, 100_000])
def test_pyloop_gives_the_sum_of_squares(count):
    worker = gpuwatch.Worker()
    assert pyloop(worker, iterations=count)() == (count - 1) * count * (2 * count - 1) // 6
    assert worker.items_per_step == count


def test_gemma_refuses_an_odd_head():
    with pytest.raises(ValueError, match="head_dim must be even"):
        gemma(gpuwatch.Worker(), head_dim=3)


def test_they_are_described_without_torch():
    script = """
import sys
sys.modules.update(torch=None, transformers=None)
from gpuwatch.host.loading import load_workload
for name in ("gemma", "matmul", "pyloop"):
    described = load_workload(f"gpuwatch_workloads.{name}", name, is_file=False).description
    print(described.unit, described.parameters[0].name)
"""
    assert python("-c", script).splitlines() == [
        "tokens batch",
        "FLOP size",
        "iterations iterations",
    ]
