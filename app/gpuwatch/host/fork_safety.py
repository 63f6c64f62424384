"""Whether a fork of this process would be as good as a fresh one."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import stat
import time
import warnings
from collections.abc import Collection
from pathlib import Path

from gpuwatch.figures import counted
from gpuwatch.host.devices import loaded_torch

_TIME_FOR_THREADS_TO_END_S = 0.5
_POLL_S = 0.005


def why_unsafe(own_fds: Collection[int]) -> str | None:
    """What has been done that a fork would not survive, as in "importing X ..."."""
    if _cuda_is_initialised():
        return "initialised CUDA"
    if threads := _lasting_threads():
        return f"started {counted(threads, 'thread')}"
    for fd, mode in open_descriptors().items():
        # All forks would share one offset or one connection. A device such as /dev/null has none.
        if fd not in own_fds and not stat.S_ISCHR(mode):
            return f"left {Path(f'/proc/self/fd/{fd}').readlink()} open"
    return None


def open_descriptors() -> dict[int, int]:
    """With the mode of each."""
    modes = {}
    for entry in list(Path("/proc/self/fd").iterdir()):
        with contextlib.suppress(OSError):  # the listing's own
            modes[int(entry.name)] = os.fstat(int(entry.name)).st_mode
    return modes


def _cuda_is_initialised() -> bool:
    if (torch := loaded_torch()) and torch.cuda.is_initialized():
        return True
    # torch does not know when another library, or its own is_available(), has called cuInit.
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)


def _lasting_threads() -> int:
    if not _other_threads():
        return 0
    # A pool that is made to survive a fork, as numpy's OpenBLAS is, stops when it sees one.
    with warnings.catch_warnings(action="ignore"):
        if not (pid := os.fork()):
            os._exit(0)
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    deadline = time.monotonic() + _TIME_FOR_THREADS_TO_END_S
    while (threads := _other_threads()) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    return threads


def _other_threads() -> int:
    """The kernel's count, which has the native ones too."""
    return sum(1 for _ in Path("/proc/self/task").iterdir()) - 1
