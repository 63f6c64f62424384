"""Reads the options that `run`, `sweep` and `gpuwatch.sweep` have in common."""

from __future__ import annotations

import math
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from gpuwatch.errors import UsageError, nearest

MAX_WORKERS = 1024
MODES = ("thread", "process", "rank")
START_METHODS = ("spawn", "preload")
_OLDEST_PYTHON = (3, 11)
_MS_IN = {"ns": 1e-6, "us": 1e-3, "µs": 1e-3, "μs": 1e-3, "ms": 1.0, "s": 1e3}
_SLOWEST_RATE, _FASTEST_RATE = 1e-3, 1e9


@dataclass(frozen=True)
class Load:
    kind: str = "loop"
    per_s: float | None = None

    def __str__(self) -> str:
        return self.kind if self.per_s is None else f"rate={self.per_s:.12g}"

    @property
    def in_rounds(self) -> bool:
        return self.kind in ("rounds", "serial")


def parse_count(text: str) -> int:
    digits = text.strip()
    if not re.fullmatch(r"[0-9]{1,9}", digits) or not 1 <= int(digits) <= MAX_WORKERS:
        raise UsageError(
            f"'{text}' is not a worker count. Give a whole number from 1 to {MAX_WORKERS}."
        )
    return int(digits)


def parse_counts(text: str) -> tuple[int, ...] | None:
    """`1,2,4`, `1-64` or a mix, in rising order. None is `auto`."""
    if text.strip().lower() == "auto":
        return None
    counts: set[int] = set()
    try:
        for part in text.split(","):
            first, dash, last = part.partition("-")
            low, high = sorted((parse_count(first), parse_count(last if dash else first)))
            counts.update(range(low, high + 1))
    except UsageError:
        raise UsageError(
            f"Cannot read the worker counts '{text}'. "
            f"Write 1,2,4 or 1-8 or auto, with counts from 1 to {MAX_WORKERS}."
        ) from None
    return tuple(sorted(counts))


def parse_modes(text: str) -> tuple[str, ...]:
    modes = tuple(dict.fromkeys(part.strip().lower() for part in text.split(",")))
    for mode in modes:
        if mode not in MODES:
            raise UsageError(f"There is no mode '{mode}'. {nearest(mode, MODES, 'modes')}")
    return modes


def parse_start_method(text: str) -> str:
    if (word := text.strip().lower()) not in START_METHODS:
        hint = nearest(word, START_METHODS, "start methods")
        raise UsageError(f"There is no start method '{text}'. {hint}")
    return word


def parse_devices(text: str) -> tuple[str, ...]:
    """Whether a device exists is for a host to say, since only torch knows."""
    devices = []
    for part in text.lower().split(","):
        found = re.fullmatch(r"([a-z_]+)(?::([0-9]{1,3}))?", part.strip())
        if not found or (found[1] == "auto" and text.strip().lower() != "auto"):
            raise UsageError(
                f"Cannot read the device '{text}'. Write auto, cpu, cuda, cuda:1 or cuda:0,cuda:1."
            )
        kind, index = found.groups()
        numbered = kind == "cuda" or (index is not None and kind != "cpu")
        devices.append(f"{kind}:{int(index or 0)}" if numbered else kind)
    return tuple(devices)


def parse_load(text: str) -> Load:
    kind, _, rate = (part.strip() for part in text.lower().partition("="))
    if kind == "rate":
        per_s = _float(rate.removesuffix("/s"))
        if not _SLOWEST_RATE <= per_s <= _FASTEST_RATE:
            raise UsageError(
                f"Cannot read the load '{text}'. Give the steps a second, such as rate=50, "
                f"from {_SLOWEST_RATE} up."
            )
        return Load(kind, per_s)
    if kind not in ("loop", "rounds", "serial") or rate:
        hint = nearest(kind, ("loop", "rounds", "serial", "rate=R"), "loads")
        raise UsageError(f"There is no load '{text}'. {hint}")
    return Load(kind)


def parse_duration_ms(text: str) -> float:
    """`30ms`, `0.5s` or `200us`. A bare number is milliseconds, like every latency here."""
    word = text.strip().lower()
    unit = next((unit for unit in _MS_IN if word.endswith(unit)), "")
    value_ms = _float(word.removesuffix(unit)) * _MS_IN.get(unit, 1.0)
    if not 0 < value_ms < math.inf:
        raise UsageError(f"Cannot read the time '{text}'. Write it like 30ms, 0.5s or 200us.")
    return value_ms


def _float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def find_python(typed: str) -> str:
    """Links are left as they are, since a virtual environment's interpreter is one."""
    path = os.path.expanduser(typed)  # noqa: PTH111 - Path's raises on an unknown user
    is_folder = os.path.isdir(path)  # noqa: PTH112 - Path's raises on a name that is too long
    found = shutil.which(str(Path(path, "bin", "python")) if is_folder else path)
    if found is None:
        raise UsageError(f"--python: there is no program '{typed}'. Give an interpreter's path.")
    probe = [found, "-S", "-c", "import sys; print('%d %d' % sys.version_info[:2])"]
    try:
        answer = subprocess.run(probe, capture_output=True, stdin=subprocess.DEVNULL, timeout=30)
        major, minor = map(int, answer.stdout.split())
    except (OSError, ValueError, subprocess.TimeoutExpired):
        raise UsageError(
            f"--python: '{typed}' did not answer as Python. Give an interpreter's path."
        ) from None
    if (major, minor) < _OLDEST_PYTHON:
        raise UsageError(f"--python: '{typed}' is Python {major}.{minor}. Use 3.11 or later.")
    return str(Path(found).absolute())
