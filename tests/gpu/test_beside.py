"""Background jobs, traces and NCCL's time on a card."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import gpuwatch
from tests.gpu.tools import measure, workload
from tests.support.sessions import Running, step

pytestmark = pytest.mark.gpu

MATMUL = "gpuwatch_workloads.matmul:matmul"


def test_a_background_job_gets_work_done_on_the_workers_card():
    (point,) = measure(workload("spin"), [2], background=MATMUL).series[0].points
    assert point.background_steps_per_s > 0
    # The workers' kernels each take one multiprocessor, and come first.
    assert point.p50_ms < 1.5 * point.p50_without_background_ms
    assert not point.foreign_gpu_processes


def test_a_trace_has_the_workers_kernels():
    with Running(MATMUL, 2, device="cuda:0") as run:
        run.until_states("running", "running")
        run.do("trace", 2)
        trace = run.until(lambda now: now.trace).trace

    (product,) = (each for each in trace.operators if each.name == "aten::mm")
    assert (product.calls, product.device_ms > 0) == (1, True)
    events = json.loads(Path(trace.path).read_text())["traceEvents"]
    assert any(event.get("cat") == "kernel" for event in events)


def test_nccl_time_is_communication():
    probe = [sys.executable, "-c", "import torch; print(torch.cuda.device_count())"]
    if int(subprocess.run(probe, capture_output=True, check=True).stdout) < 2:
        pytest.skip("Needs two cards.")
    options = {"mode": "rank", "params": {"values": 200_000_000}, "seconds": 4, "repeats": 1}
    result = gpuwatch.sweep(step("chatty", "ranks.py"), workers=2, session="s", **options)
    assert result.series[0].points[0].communication_pct > 30
