"""Whether this interpreter's GIL is on, and where it is, so that waits for it can be recognised."""

from __future__ import annotations

import ctypes
import struct
import sys
from pathlib import Path
from typing import Any

from gpuwatch.host.devices import loaded_torch

# CPython's `_gil_runtime_state` begins with interval, last_holder, locked and switch_number.
_HEADER_BYTES = struct.calcsize("LPiL")
# Then come cond, mutex, switch_cond and switch_mutex. A mutex is 40 or 48 bytes by platform, and
# its futex word is among its first 8: this reaches the last one in both, and stays inside both.
_FUTEX_BYTES = 48 + 48 + 48 + 8
_SEARCH_BYTES = 256 * 1024


def gil_is_on() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


class GilWatch:
    """Names the import that turns the GIL back on: it is the last to begin while the GIL is off."""

    def __init__(self) -> None:
        self._last_import: str | None = None
        if not gil_is_on():
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if not gil_is_on():
            self._last_import = name

    def facts(self) -> dict[str, Any]:
        on = gil_is_on()
        return {
            "python": sys.version.split()[0] + ("t" if "t" in getattr(sys, "abiflags", "") else ""),
            "gil": on,
            "gil_enabled_by": self._last_import if on else None,
            "gil_span": gil_span(),
            "torch": str(torch.__version__) if (torch := loaded_torch()) else None,
        }


def gil_span() -> tuple[int, int] | None:
    """The addresses [start, end) at which a futex wait is a wait for the GIL.

    None when the GIL is off, or where it cannot be found. An import can turn the GIL back on, so
    ask after the workload has loaded.
    """
    if sys.platform != "linux" or sys.implementation.name != "cpython":
        return None
    if struct.calcsize("P") != 8 or not gil_is_on():
        return None
    try:
        state = _find_gil_state()
    except (AttributeError, OSError, ValueError):  # symbols not exported, or no /proc
        return None
    if state is None:
        return None
    return state + _HEADER_BYTES, state + _HEADER_BYTES + _FUTEX_BYTES


def _find_gil_state() -> int | None:
    """Its offset changes with each release, so look for its content: "held by this thread"."""
    if sys.version_info >= (3, 12):
        start = _call_for_address("PyInterpreterState_Main")
    else:
        start = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
    interval_us = round(sys.getswitchinterval() * 1e6)
    held_by_us = struct.pack("LPi", interval_us, _call_for_address("PyThreadState_Get"), 1)
    # string_at keeps the GIL while it copies, which a read of /proc/self/mem would not.
    memory = ctypes.string_at(start, min(_SEARCH_BYTES, _readable_bytes(start)))
    return start + memory.index(held_by_us) if memory.count(held_by_us) == 1 else None


def _call_for_address(function: str) -> int:
    # A prototype of our own leaves the shared `ctypes.pythonapi` as the workload expects it.
    return int(ctypes.PYFUNCTYPE(ctypes.c_void_p)((function, ctypes.pythonapi))())


def _readable_bytes(address: int) -> int:
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        low, high = (int(edge, 16) for edge in line.split(maxsplit=1)[0].split(b"-"))
        if low <= address < high:
            return high - address
    return 0
