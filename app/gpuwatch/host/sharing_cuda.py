"""CUDA memory stays with the host that built it, which lends it to the others by IPC handle."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from gpuwatch.host.devices import import_torch

_WATCH_S = 0.2
_COUNTER_FILE = 4  # its place in a handle
_LENDER_GONE = (
    "The process that held the shared weights on the GPU has ended, so the workers that used them "
    "were stopped. Press r to start them again."
)
_WRITTEN_TO = (
    "A worker writes to weights that are shared on the GPU, which changes them for every worker. "
    "Run this workload without --share-weights."
)


class Loan(NamedTuple):
    handle: tuple[Any, ...]

    def storage(self) -> Any:
        torch = import_torch("--share-weights")
        if not self.handle[2]:  # its size
            return torch.UntypedStorage(0, device=torch.device("cuda", self.handle[0]))
        torch.cuda.init()
        return torch.UntypedStorage._new_shared_cuda(*self.handle)


def is_on_card(storage: Any) -> bool:
    return bool(storage.device.type == "cuda")


def lend(storage: Any) -> Loan:
    """The caller must keep the storage for as long as it lives."""
    import_torch("--share-weights").cuda.synchronize(storage.device)
    handle = storage._share_cuda_()
    # torch counts borrowers in a file that a killed host would leave behind, and does without it.
    if counter := handle[_COUNTER_FILE]:
        with contextlib.suppress(OSError):
            Path("/dev/shm", os.fsdecode(counter).lstrip("/")).unlink()
    return Loan(handle)


def watch(
    tensors: Iterable[Any], lender_lives: Callable[[], bool], warn: Callable[[str], None]
) -> None:
    """A card has no copy-on-write, and CUDA leaves a dead process's memory undefined."""
    versions = [(each, each._version) for each in tensors if not each.is_inference()]

    def keep_watch() -> None:
        while lender_lives():
            if any(tensor._version != version for tensor, version in versions):
                versions.clear()
                warn(_WRITTEN_TO)
            time.sleep(_WATCH_S)
        warn(_LENDER_GONE)
        os._exit(1)

    threading.Thread(target=keep_watch, name="shared-weights", daemon=True).start()
