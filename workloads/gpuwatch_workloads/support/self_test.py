"""What `gpuwatch doctor` runs in a host: a survey of torch, and a step that knows its length."""

from __future__ import annotations

import importlib.util
import platform
import time
from collections.abc import Callable, Iterator
from typing import Any

import gpuwatch

_SLEEP_S = 0.05
_CYCLES = 60_000_000  # 30 to 60 ms on a card
_OTHER_KINDS = ("mps", "xpu")


def survey(_: gpuwatch.Worker) -> Iterator[dict[str, Any]]:
    """Facts a few at a time, so that a crash or a hang loses none that came before it."""
    yield {"python": platform.python_version()}
    if importlib.util.find_spec("torch") is None:
        return
    torch: Any = importlib.import_module("torch")
    build = getattr(torch, "version", None)
    yield {
        "torch": str(torch.__version__),
        "cuda_built": bool(torch.backends.cuda.is_built()),
        "cuda": getattr(build, "cuda", None),
        "rocm": getattr(build, "hip", None),
    }
    others = [kind for kind in _OTHER_KINDS if _is_available(getattr(torch, kind, None))]
    yield {"cards": torch.cuda.device_count() if torch.cuda.is_available() else 0, "others": others}


def _is_available(backend: Any) -> bool:
    return bool(getattr(backend, "is_available", bool)())


@gpuwatch.workload(unit="ns")
def known_step(worker: gpuwatch.Worker) -> Callable[[], None]:
    """Each step's items are the length of the step before, by a clock that gpuwatch does not use.

    They come a step late because a step on a card must not wait for its own kernel: that wait is
    what is being tested.
    """
    return _sleep(worker) if worker.device == "cpu" else _kernel(worker)


def _sleep(worker: gpuwatch.Worker) -> Callable[[], None]:
    length_ns = 1

    def step() -> None:
        nonlocal length_ns
        worker.items_per_step = length_ns
        began_ns = time.time_ns()
        time.sleep(_SLEEP_S)
        length_ns = max(1, time.time_ns() - began_ns)

    return step


def _kernel(worker: gpuwatch.Worker) -> Callable[[], None]:
    import torch

    cuda: Any = torch.cuda
    torch.empty(1, device=worker.device)
    start, end = (cuda.Event(enable_timing=True) for _ in range(2))
    launched = False

    def step() -> None:
        nonlocal launched
        if launched:
            worker.items_per_step = start.elapsed_time(end) * 1e6
        start.record()
        cuda._sleep(_CYCLES)
        end.record()
        launched = True

    return step
