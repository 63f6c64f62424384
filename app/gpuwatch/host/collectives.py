"""What a rank knows of its own collectives."""

from __future__ import annotations

import os
import pickle
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpuwatch.host.devices import loaded_torch

_READ_EVERY_S = 0.5
# NCCL's flight recorder then times each collective with CUDA events, and keeps the latest ones.
_RECORDER_SETTINGS = {"TORCH_NCCL_ENABLE_TIMING": "1", "TORCH_FR_BUFFER_SIZE": "256"}


def collectives_begun() -> int | None:
    """In the default group. A rank that is behind the others has begun fewer."""
    try:
        world: Any = loaded_torch().distributed.group.WORLD  # type: ignore[union-attr]
        return int(world._get_sequence_number_for_group())
    except Exception:
        return None


def ask_nccl_for_times() -> None:
    """Call before the group is made."""
    for name, value in _RECORDER_SETTINGS.items():
        os.environ.setdefault(name, value)


class NcclClock:
    """Adds up the time of NCCL's kernels. To the worker they are only a wait for its stream."""

    def __init__(self) -> None:
        self.total_s = 0.0
        self._last_id = -1

    def add(self, entries: Sequence[Mapping[str, Any]]) -> None:
        """Those that the recorder has dropped since the last call count as its average one."""
        timed = {
            each["record_id"]: each["duration_ms"]
            for each in entries
            if each["record_id"] > self._last_id and each.get("duration_ms") is not None
        }
        if timed:
            passed, self._last_id = max(timed) - self._last_id, max(timed)
            self.total_s += passed * sum(timed.values()) / len(timed) / 1000

    def keep_reporting(self, report: Callable[[float], None]) -> None:
        """Each interval's share of time in collectives. Nothing, if torch has no recorder."""
        torch: Any = loaded_torch()
        dump = getattr(torch._C._distributed_c10d, "_dump_nccl_trace", None)
        while dump:
            began, before_s = time.monotonic(), self.total_s
            time.sleep(_READ_EVERY_S)
            self.add(pickle.loads(dump(includeStackTraces=False)).get("entries", ()))
            report((self.total_s - before_s) / (time.monotonic() - began))
