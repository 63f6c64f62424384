"""Numbers as people read them: three significant digits, and "n/a" for unknown."""

from __future__ import annotations

import math

UNKNOWN = "n/a"
_PREFIXES = ("", "k", "M", "G", "T", "P", "E")


def figure(value: float | None) -> str:
    """18.6, 212, 1,240, 12.4k, 3.10G."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    if value == 0:
        return "0"
    scientific = f"{value:.2e}"
    rounded, exponent = float(scientific), int(scientific.partition("e")[2])
    if not -5 <= exponent < 3 * len(_PREFIXES):
        return scientific
    group = exponent // 3 if exponent >= 4 else 0
    decimals = max(0, 2 - (exponent - 3 * group))
    return f"{rounded / 1000**group:,.{decimals}f}{_PREFIXES[group]}"


def with_unit(value: float | None, unit: str) -> str:
    text = figure(value)
    return text if text == UNKNOWN else f"{text} {unit}"


def percent(value_pct: float | None) -> str:
    if value_pct is None or not math.isfinite(value_pct):
        return UNKNOWN
    return f"{round(value_pct)}%"


def duration(value_ms: float | None) -> str:
    """A time in the unit that suits it."""
    if value_ms is not None and value_ms >= 999.5:
        return with_unit(value_ms / 1000, "s")
    if value_ms is not None and 0 < value_ms < 0.1:
        return with_unit(value_ms * 1000, "µs")
    return with_unit(value_ms, "ms")


def memory(value_mib: float | None) -> str:
    if value_mib is not None and value_mib >= 999.5:
        return with_unit(value_mib / 1024, "GiB")
    return with_unit(value_mib, "MiB")


def counted(count: int, noun: str) -> str:
    """1 worker, 4 workers, 2 processes."""
    if count == 1:
        return f"1 {noun}"
    return f"{count} {noun}{'es' if noun.endswith('s') else 's'}"


def clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute:02}:{second:02}"
