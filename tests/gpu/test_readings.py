"""NVML's figures on a card, against nvidia-smi's."""

import asyncio
import csv
import sys
from contextlib import closing
from pathlib import Path

import pytest

from gpuwatch.engine.doctor import check_python
from gpuwatch.engine.reaping import Reaper
from gpuwatch.engine.rig import Rig
from gpuwatch.records.events import WorkerPlaced
from tests.gpu.tools import measure, nvidia_smi, until_settled, workload
from tests.support.sessions import Running, eventually, recorded

pytestmark = pytest.mark.gpu


def test_the_workers_uuid_finds_its_card(card):
    result = measure(workload("spin"), [1], csv="rows.csv")
    assert {f"GPU-{each.gpu_uuid}" for each in recorded(result.session, WorkerPlaced)} == {card}
    last_row = list(csv.DictReader(Path("rows.csv").read_text().splitlines()))[-1]
    assert float(last_row["gpu"]) == nvidia_smi(card, "index")
    assert result.series[0].points[0].gpu_util_pct > 50


def test_readings_agree_with_nvidia_smi(card):
    fields = {
        "name": ("name", {}),
        "mem_total_mib": ("memory.total", {"abs": 2}),
        "mem_mib": ("memory.used", {"abs": 64}),
        "util_pct": ("utilization.gpu", {"abs": 10}),
        "power_w": ("power.draw", {"rel": 0.15}),
        "power_limit_w": ("enforced.power.limit", {"abs": 1}),
        "temp_c": ("temperature.gpu", {"abs": 3}),
        "clock_mhz": ("clocks.sm", {"rel": 0.1}),
    }

    def differences():
        ours = run.until(lambda now: now.gpu and now.gpu.status == "ok").gpu
        return {
            name: (getattr(ours, name), theirs)
            for name, (field, margin) in fields.items()
            if getattr(ours, name) != pytest.approx(theirs := nvidia_smi(card, field), **margin)
        }

    with Running(workload("spin"), device="cuda:0", params=["hold_mib=1024"]) as run:
        assert until_settled(run, 1) == {}
        run.until_point(1)
        # The two are read at different moments, so they agree only once the card has settled.
        eventually(differences, lambda found: not found, timeout_s=30)
        assert run.session.snapshot().gpu.mem_mib > 1024


def test_our_host_is_listed_and_never_taken_for_another_program(card):
    with Running(workload("spin"), device="cuda:0", params=["hold_mib=1024"]) as run:
        assert until_settled(run, 1) == {}
        host = run.host_pids(1)[1, 1]
        listed = run.until(lambda now: now.gpu and now.gpu.processes).gpu.processes
        # In a container the driver may give the outer machine's PIDs, whose owner is unknown.
        marks = [each.ours for each in listed if each.pid == host]
        assert marks == [True] or (not marks and None in [each.ours for each in listed])


def test_gpm_tells_one_spinning_thread_from_a_full_card(card):
    with Running(workload("spin"), device="cuda:0") as run:
        run.until_point(1)
        gpu = run.until(lambda now: now.gpu and (now.gpu.util_pct or 0) > 90).gpu
    if gpu.sm_pct is None:
        pytest.skip("This card, or its driver, gives no GPM.")
    assert 0 < gpu.sm_pct < 20
    assert gpu.tensor_pct < 1


def test_the_doctor_passes(card):
    async def examine():
        return [check async for check in check_python(rig, sys.executable)]

    with closing(Reaper()) as reaper, closing(Rig(lambda _: None, reaper)) as rig:
        checks = {check.subject: check for check in asyncio.run(examine())}
    assert [check for check in checks.values() if check.outcome == "failed"] == []
    assert checks["cuda:0 timing"].outcome == "ok"
