"""The doctor's report, in a form to paste into a bug report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from gpuwatch.figures import UNKNOWN, counted, memory
from gpuwatch.records.checks import Check
from gpuwatch.records.readings import GpuReading
from gpuwatch.render.lines import Line, Span, clean, pad, wrap

_WORDS = {
    "ok": Span("ok", "good"),
    "warning": Span("warning", "warn"),
    "failed": Span("FAILED", "bad bold"),
    "skipped": Span("skipped", "muted"),
}
_WORD_WIDTH, _SUBJECT_WIDTH = 9, 16
_LEAST_TEXT_WIDTH = 30
_READINGS = {
    "busy": "util_pct",
    "SM and tensor": "sm_pct",
    "memory": "mem_mib",
    "power": "power_w",
    "energy": "energy_j",
    "temperature": "temp_c",
    "clock": "clock_mhz",
    "throttling": "throttled",
    "processes": "processes",
}


def fact_lines(facts: Mapping[str, Any], gpus: Sequence[GpuReading], width: int) -> list[Line]:
    def named(prefix: str, *keys: str) -> str:
        return ", ".join(f"{key} {facts[prefix.format(key)] or UNKNOWN}" for key in keys)

    cores = f"{facts['cpu_cores_usable']} of {facts['cpu_cores'] or UNKNOWN} cores usable"
    quota = facts["cpu_quota_cores"]
    driver = facts["gpu_driver_version"]
    variables = [f"{key[4:]}={value}" for key, value in facts.items() if key.startswith("env_")]
    rows = {
        "gpuwatch": facts["gpuwatch_version"],
        "Python": f"{facts['python_version']}, GIL {'on' if facts['python_gil'] else 'off'}",
        "libraries": named("{}_version", "torch", "transformers", "numpy", "textual", "pynvml"),
        "system": facts["platform"],
        "CPU": f"{facts['cpu_model'] or UNKNOWN}, {cores}"
        + (f", quota {quota:g}" if quota else ""),
        "RAM": memory(facts["ram_total_mib"]),
        "terminal": facts["terminal"],
        "driver": driver and f"{driver}, up to CUDA {facts['gpu_driver_cuda'] or UNKNOWN}",
        **{f"GPU {gpu.index}": _card(gpu) for gpu in gpus},
        "variables": " ".join(variables) or "none that bear on speed",
    }
    return [
        line
        for label, text in rows.items()
        for line in _hanging(pad((Span(label, "muted"),), 11), text or UNKNOWN, width)
    ]


def _card(gpu: GpuReading) -> str:
    if gpu.status != "ok":
        return f"{gpu.name or UNKNOWN}, {gpu.status}"
    lacking = [word for word, name in _READINGS.items() if getattr(gpu, name) is None]
    note = f"; no reading of {', '.join(lacking)}" if lacking else ""
    return f"{gpu.name or UNKNOWN}, {memory(gpu.mem_total_mib)}{note}"


def check_lines(check: Check, width: int) -> list[Line]:
    lead = (*pad((_WORDS[check.outcome],), _WORD_WIDTH), Span(check.subject.ljust(_SUBJECT_WIDTH)))
    return _hanging(lead, check.detail, width)


def conclusion(checks: Sequence[Check]) -> Line:
    counts = Counter(check.outcome for check in checks)
    if counts["failed"]:
        return (Span(f"{counted(counts['failed'], 'check')} failed.", "bad bold"),)
    warnings = f", with {counted(counts['warning'], 'warning')}" if counts["warning"] else ""
    return (Span(f"{counted(counts['ok'], 'check')} passed{warnings}.", "good bold"),)


def _hanging(lead: Line, text: str, width: int) -> list[Line]:
    indent = sum(len(span.text) for span in lead)
    first, *rest = wrap((Span(clean(text)),), max(width - indent, _LEAST_TEXT_WIDTH))
    return [(*lead, *first), *((Span(" " * indent), *row) for row in rest)]
