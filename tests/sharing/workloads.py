"""Workloads that leave what they saw in the current folder."""

import os
from pathlib import Path

import gpuwatch
from gpuwatch_workloads.gemma import gemma


@gpuwatch.workload
def checked_gemma(worker, hidden_size: int = 64, vocab_size: int = 16):
    """Fails on any logits that differ from those of a model that this process has to itself."""
    import torch

    sizes = {"layers": 2, "hidden_size": hidden_size, "vocab_size": vocab_size}
    shelf, get = worker._shelf, worker._shelf.get

    def counted(key, builder):
        return get(key, lambda: Path(f"built-{os.getpid()}").touch() or builder())

    shelf.get = counted
    forward = gemma(worker, **sizes)
    if worker.device != "cpu":
        Path(f"allocated-{worker.index}").write_text(str(torch.cuda.memory_allocated()))
    expected = gemma(gpuwatch.Worker(), **sizes)()
    tolerance = 0 if worker.device == "cpu" else 0.02

    def step():
        torch.testing.assert_close(forward().cpu(), expected, atol=tolerance, rtol=tolerance)

    return step


@gpuwatch.workload
def table(worker, mib: int = 128):
    import numpy as np

    values = worker.shared(lambda: np.ones(mib << 17))
    return lambda: values[::4096].sum()
