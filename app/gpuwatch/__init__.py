"""Measure how a workload scales with threads and processes.

The names in `__all__` are the whole public interface. Every submodule is private.
"""

from typing import TYPE_CHECKING, Any

from gpuwatch.errors import UsageError
from gpuwatch.host.api import Worker, workload

if TYPE_CHECKING:
    from gpuwatch.api import sweep
    from gpuwatch.records.results import Limit, Point, Result, Series, Usl

__all__ = [
    "Limit", "Point", "Result", "Series", "UsageError", "Usl", "Worker", "sweep", "workload",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    # Late, since hosts import this package on interpreters that lack the engine's libraries.
    if name not in __all__:
        raise AttributeError(f"module 'gpuwatch' has no attribute {name!r}")
    import importlib

    module = "gpuwatch.api" if name == "sweep" else "gpuwatch.records.results"
    return getattr(importlib.import_module(module), name)
