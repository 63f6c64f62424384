"""Makes a background job's process yield to everything else."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

_NICEST = 19


def run_only_when_idle() -> None:
    if not hasattr(os, "SCHED_IDLE"):
        os.nice(_NICEST)
        return
    # The policy belongs to each thread. Those started later inherit it.
    for task in Path("/proc/self/task").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            os.sched_setscheduler(int(task.name), os.SCHED_IDLE, os.sched_param(0))
    # Desktops first share the cores out between sessions, and each host is one.
    with contextlib.suppress(OSError):
        Path("/proc/self/autogroup").write_text(str(_NICEST))
