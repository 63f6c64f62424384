"""Turns what the doctor saw into checks, each with its cause and remedy."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from gpuwatch.engine.trials import LEAST_BUSY_PCT, Trial
from gpuwatch.figures import counted, percent
from gpuwatch.records.checks import Check
from gpuwatch.records.readings import GpuReport
from gpuwatch.sensors.gpus import NO_CARD, first_visible
from gpuwatch.sensors.nvml import NO_DRIVER

_REPORT_IT = "Figures from this device cannot be trusted: please report this."
_SIGNS_OF_A_TAKEN_CARD = ("out of memory", "busy or unavailable")
_REMEDIES = {
    "stale": "does not answer. Check that nvidia-smi works.",
    "lost": "is lost. See dmesg for an Xid error; it may need a reset.",
}


def driver_checks(report: GpuReport) -> Iterator[Check]:
    if report.problem:
        absent = report.problem in (NO_DRIVER, NO_CARD)
        yield Check("driver", "skipped" if absent else "failed", report.problem)
    elif troubled := [gpu for gpu in report.gpus if gpu.status != "ok"]:
        for gpu in troubled:
            yield Check("driver", "failed", f"GPU {gpu.index} {_REMEDIES[gpu.status]}")
    else:
        yield Check("driver", "ok", f"NVML reads {counted(len(report.gpus), 'GPU')}.")


def torch_check(facts: Mapping[str, Any], failure: str | None, report: GpuReport) -> Check:
    if failure:
        if "torch" in facts:
            remedy = "Check that nvidia-smi works."
            return Check("PyTorch", "failed", f"It could not list its devices. {failure} {remedy}")
        return Check("PyTorch", "failed", f"It does not load. {failure} Reinstall it.")
    if "torch" not in facts:
        advice = "Most built-in workloads need it: pip install torch."
        return Check("PyTorch", "warning", f"It is not installed for this Python. {advice}")
    build = f" for CUDA {facts['cuda']}" if facts["cuda"] else ""
    name = f"{facts['torch']}{build} on Python {facts['python']}"
    if facts["cards"] or not report.gpus:
        cards = counted(facts["cards"], "CUDA device") if facts["cards"] else "no CUDA device"
        return Check("PyTorch", "ok", f"{name} sees {cards}.")
    if not facts["cuda_built"]:
        advice = "Install a CUDA build to use the GPUs."
        return Check("PyTorch", "warning", f"{name} was built without CUDA. {advice}")
    if first_visible(report.gpus) is None:
        setting = f"CUDA_VISIBLE_DEVICES={os.environ.get('CUDA_VISIBLE_DEVICES')!r}"
        return Check("PyTorch", "warning", f"{name} sees no GPU: {setting} hides them all.")
    advice = "The driver may be too old for this build."
    return Check("PyTorch", "failed", f"{name} sees none of the driver's GPUs. {advice}")


def timing_check(trial: Trial, patience_s: float) -> Check:
    subject, timing = f"{trial.device} timing", trial.timing
    processes = trial.card.processes or () if trial.card else ()
    shared = len(processes) > 1 or any(process.ours is False for process in processes)
    if trial.failure:
        taken = any(sign in trial.failure for sign in _SIGNS_OF_A_TAKEN_CARD)
        if taken and trial.device != "cpu":
            return Check(subject, "warning", f"Try again when the card is free. {trial.failure}")
        return Check(subject, "failed", f"The test step failed. {trial.failure}")
    if timing is None:
        return Check(subject, "failed", f"The test step did not run within {patience_s:.0f} s.")
    found = f"A step of {timing.known_ms:.2f} ms was timed at {timing.timed_ms:.2f} ms."
    if timing.verdict == "right":
        return Check(subject, "ok", found)
    if timing.verdict == "long" and shared:
        return Check(subject, "warning", f"{found} Other programs take turns on this card.")
    return Check(subject, "failed", f"{found} {_REPORT_IT}")


def card_check(trial: Trial, report: GpuReport, *, rocm: bool) -> Check:
    subject, card = f"{trial.device} card", trial.card
    if trial.uuid is None or rocm:
        cause = "NVML does not read AMD cards." if rocm else "No worker got as far as the card."
        return Check(subject, "skipped", cause)
    if card is None:
        cause = report.problem or "Its GPU figures will be n/a."
        return Check(subject, "failed", f"NVML has no card with CUDA's UUID {trial.uuid}. {cause}")
    if card.status != "ok":
        return Check(subject, "failed", f"GPU {card.index} {_REMEDIES[card.status]}")
    found = f"It is NVML's GPU {card.index}, by UUID"
    if trial.peak_busy_pct is not None and trial.timed_ms:
        busy = f"read {percent(trial.peak_busy_pct)} busy under the test step"
        if trial.peak_busy_pct < LEAST_BUSY_PCT:
            return Check(subject, "warning", f"{found}, but {busy}. Do not rely on that figure.")
        found += f", and {busy}"
    guess = first_visible(report.gpus)
    if trial.device == "cuda:0" and guess and guess.index != card.index:
        risk = f"A step that does not use PyTorch would get the figures of GPU {guess.index}"
        return Check(subject, "warning", f"{found}. {risk}: set CUDA_DEVICE_ORDER=PCI_BUS_ID.")
    return Check(subject, "ok", f"{found}.")
