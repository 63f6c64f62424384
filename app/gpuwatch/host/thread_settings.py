"""The torch settings that new threads do not inherit."""

from __future__ import annotations

import os

from gpuwatch.host.cuda import select_device
from gpuwatch.host.devices import loaded_torch


class ThreadSettings:
    """Carries what the workload's file set at import over to each worker's thread.

    Without it a file's `torch.set_grad_enabled(False)` would be lost, and the steps would be timed
    with autograd on.
    """

    def __init__(self, intra_op: int) -> None:
        torch = loaded_torch()
        self._intra_op = intra_op
        if torch is None:
            # The worker that imports torch has only OMP_NUM_THREADS, which MKL would cap.
            os.environ.setdefault("MKL_DYNAMIC", "FALSE")
        self._grad = torch is None or torch.is_grad_enabled()
        self._default_device = torch and getattr(torch, "get_default_device", lambda: None)()
        on_cuda = torch is not None and torch.cuda.is_initialized()
        self._device = f"cuda:{torch.cuda.current_device()}" if torch and on_cuda else ""
        if torch and str(self._default_device) == self._device:
            # torch reports a bare "cuda" with this thread's index, which is not every worker's.
            self._default_device = torch.device("cuda")

    def apply(self, device: str | None) -> None:
        torch = loaded_torch()
        if torch is None:
            return
        # A thread's first call reads the global count, and would undo a later set_num_threads.
        torch.get_num_threads()
        torch.set_num_threads(self._intra_op)
        torch.set_grad_enabled(self._grad)
        if self._default_device and self._default_device.type != "cpu":
            torch.set_default_device(self._default_device)
        select_device(device or self._device)
