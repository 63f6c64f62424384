"""The facts about this machine that are kept with a session.

Sessions are shared, so nothing here may hold a secret, a user's or host's name, or a path.
Session files keep these keys for good: add new ones, but never rename one.
"""

from __future__ import annotations

import os
import platform
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from gpuwatch.records.readings import GpuReport
from gpuwatch.sensors import cgroup
from gpuwatch.sensors.machine import ram_mib, usable_cores

_PACKAGES = ("gpuwatch", "torch", "transformers", "numpy")
# By whole name: a prefix such as NCCL_ would let in file names and addresses.
_VARIABLES = (
    "CUBLAS_WORKSPACE_CONFIG",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "CUDA_DEVICE_ORDER",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_MODULE_LOADING",
    "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
    "CUDA_VISIBLE_DEVICES",
    "KMP_AFFINITY",
    "KMP_BLOCKTIME",
    "MALLOC_ARENA_MAX",
    "MKL_NUM_THREADS",
    "NVIDIA_TF32_OVERRIDE",
    "OMP_NUM_THREADS",
    "OMP_PLACES",
    "OMP_PROC_BIND",
    "OMP_WAIT_POLICY",
    "OPENBLAS_NUM_THREADS",
    "PYTHONMALLOC",
    "PYTHON_GIL",
    "PYTHON_JIT",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "TOKENIZERS_PARALLELISM",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
)


def describe_environment(gpus: GpuReport | None) -> dict[str, Any]:
    """Flat and ready for JSON, so that two sessions can be compared key by key."""
    return {
        **{f"{package}_version": _version(package) for package in _PACKAGES},
        "python_version": platform.python_version(),
        "python_gil": getattr(sys, "_is_gil_enabled", lambda: True)(),
        "platform": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu_model": _cpu_model(),
        "cpu_cores": os.cpu_count(),
        "cpu_cores_usable": len(usable_cores()),
        "cpu_quota_cores": cgroup.cpu_quota_cores(),
        "ram_total_mib": _whole(ram_mib()[1]),
        **_describe_gpus(gpus),
        **{f"env_{name}": os.environ[name] for name in _VARIABLES if name in os.environ},
    }


def _describe_gpus(report: GpuReport | None) -> dict[str, Any]:
    cards = report.gpus if report else ()
    # With no report, or a driver that failed, there may be cards that we cannot see.
    facts: dict[str, Any] = {
        "gpu_driver_version": report.driver if report else None,
        "gpu_count": len(cards) if report and (cards or report.driver) else None,
    }
    for gpu in cards:
        facts[f"gpu{gpu.index}_name"] = gpu.name
        facts[f"gpu{gpu.index}_uuid"] = gpu.uuid
        facts[f"gpu{gpu.index}_memory_mib"] = _whole(gpu.mem_total_mib)
        facts[f"gpu{gpu.index}_power_limit_w"] = gpu.power_limit_w
    return facts


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _cpu_model() -> str | None:
    try:
        with Path("/proc/cpuinfo").open(errors="replace") as lines:
            names = (line.partition(":")[2] for line in lines if line.startswith("model name"))
            return " ".join(next(names, "").split()) or None
    except OSError:
        return platform.processor() or None


def _whole(mib: float | None) -> int | None:
    return None if mib is None else round(mib)
