"""`gpuwatch sweep` on the fake CUDA and the stand-in driver, which number the cards differently."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.fake_cuda import UUIDS, FakeCuda
from tests.support.nvml import StandInDriver
from tests.support.sessions import step

CELLS = ("gpu", "gpu_util_pct", "gpu_mem_mib", "gpu_power_w")
NVML_0, NVML_1 = (0, 11, 1000, 100), (1, 99, 2000, 200)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    driver = StandInDriver(tmp_path_factory.mktemp("driver"))
    driver.set(gpus=2, mem_reserved=0)
    for (index, util, mib, watts), uuid in zip((NVML_0, NVML_1), reversed(UUIDS), strict=True):
        keys = {"uuid": f"GPU-{uuid}", "util": util, "mem_used": mib, "power": 1000 * watts}
        driver.update({f"gpu{index}.{key}": value for key, value in keys.items()})
    return driver


@pytest.fixture
def sweep(driver, tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def run(name, options, serial=False, **env):
        cuda = FakeCuda(tmp_path / "cuda-calls.txt", serial=serial)
        command = [sys.executable, "-m", "gpuwatch", "sweep", step(name, "on_fake_cuda.py")]
        command += f"{options} --seconds 1 --repeats 1 --json --csv rows.csv".split()
        done = subprocess.run(
            command, env=driver.env | cuda.env | env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["series"][0]

    return run


def cells_by_worker():
    cells = {}
    for row in csv.DictReader(Path("rows.csv").read_text().splitlines()):
        if row["state"] == "running":
            values = tuple(float(row[name]) if row[name] else None for name in CELLS)
            cells.setdefault(int(row["worker"]), set()).add(values)
    return cells


def test_the_cells_follow_the_uuid_and_not_cudas_index(sweep):
    series = sweep("kernel", "-w 2 -d cuda:0,cuda:1")
    assert cells_by_worker() == {1: {NVML_1}, 2: {NVML_0}}
    assert series["points"][0]["gpu_mem_mib"] == 3000


def test_the_cells_are_empty_on_the_cpu(sweep):
    series = sweep("kernel", "-w 1 -d cpu")
    assert cells_by_worker() == {1: {(None,) * 4}}
    assert series["points"][0]["gpu_util_pct"] is None


def test_a_step_that_never_says_gets_the_first_visible_card(sweep):
    sweep("idle", "-w 1", CUDA_VISIBLE_DEVICES="1,0")
    assert cells_by_worker() == {1: {NVML_1}}


def test_a_card_that_runs_one_kernel_at_a_time_is_named_as_the_limit(sweep):
    series = sweep("kernel", "-w 1,4 -p ms=50", serial=True)
    assert series["limit"]["kind"] == "gpu", series["limit"]
    assert series["device"] == "cuda:0"
    assert [point["gpu_util_pct"] for point in series["points"]] == [99, 99]
