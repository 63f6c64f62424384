"""The doctor's verdicts that need no process to be shown."""

import pytest

from gpuwatch.engine import findings
from gpuwatch.engine.trials import Trial
from gpuwatch.records.readings import GpuReading, GpuReport
from gpuwatch.sensors.nvml import NO_DRIVER

ONE_CARD = GpuReport((GpuReading(0, "GPU-a"),))
TORCH = {"python": "3.12.3", "torch": "2.11", "cuda": None, "cuda_built": True, "cards": 0}


@pytest.mark.parametrize(
    ("report", "outcome", "words"),
    [
        (GpuReport(problem=NO_DRIVER), "skipped", "No NVIDIA driver"),
        (GpuReport(problem="It is not loaded."), "failed", "not loaded"),
        (GpuReport((GpuReading(0), GpuReading(1, status="lost"))), "failed", "GPU 1 is lost"),
        (GpuReport((GpuReading(0, status="stale"),)), "failed", "GPU 0 does not answer"),
    ],
)
def test_the_driver(report, outcome, words):
    (check,) = findings.driver_checks(report)
    assert (check.outcome, words in check.detail) == (outcome, True)


@pytest.mark.parametrize(
    ("facts", "visible", "report", "outcome", "words"),
    [
        (TORCH, "0", GpuReport(), "ok", "sees no CUDA device"),
        (TORCH | {"cuda_built": False}, "0", GpuReport(), "ok", "sees no CUDA device"),
        (TORCH, "0", ONE_CARD, "failed", "too old"),
        (TORCH, "", ONE_CARD, "warning", "CUDA_VISIBLE_DEVICES=''"),
        (TORCH | {"cuda_built": False}, "0", ONE_CARD, "warning", "without CUDA"),
    ],
)
def test_a_torch_that_sees_no_card(monkeypatch, facts, visible, report, outcome, words):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    check = findings.torch_check(facts, None, report)
    assert (check.outcome, words in check.detail) == (outcome, True)


@pytest.mark.parametrize(
    ("failure", "outcome"),
    [
        ("OutOfMemoryError: CUDA out of memory.", "warning"),
        ("RuntimeError: CUDA-capable device(s) is/are busy or unavailable", "warning"),
        ("RuntimeError: no kernel image is available", "failed"),
        (None, "failed"),
    ],
)
def test_a_card_that_others_have_filled_is_no_fault(failure, outcome):
    assert findings.timing_check(Trial("cuda:0", failure=failure), 120).outcome == outcome
