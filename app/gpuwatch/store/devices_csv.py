"""The devices table: a row for each card and second, with the machine's readings beside it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import TextIO

from gpuwatch.records.events import Event, Second, SessionStarted
from gpuwatch.records.readings import NodeReading
from gpuwatch.store.csv_tables import time_cells, write_rows

_OF_A_CARD = (
    "name", "uuid", "status", "age_s", "util_pct", "sm_pct", "occupancy_pct", "tensor_pct",
    "dram_pct", "mem_mib", "mem_total_mib", "power_w", "power_limit_w", "energy_j", "temp_c",
    "clock_mhz", "max_clock_mhz", "mem_clock_mhz", "throttled", "clock_events", "processes",
)  # fmt: skip
DEVICE_COLUMNS = (
    "time", "elapsed_s", "series", "workers", "gpu", *(f"gpu_{name}" for name in _OF_A_CARD),
    "cpu_pct", "cores", "quota_cores", "core_pct", "ram_used_mib", "ram_total_mib", "node",
)  # fmt: skip
_NO_CARD = dict.fromkeys(DEVICE_COLUMNS)


def write_devices_csv(file: TextIO, events: Iterable[Event]) -> None:
    write_rows(file, DEVICE_COLUMNS, _rows(events), with_header=True)


def _rows(events: Iterable[Event]) -> Iterator[dict[str, object]]:
    started = datetime.now(UTC)
    for event in events:
        if isinstance(event, SessionStarted):
            started = event.time
        elif isinstance(event, Second):
            for node in event.machines:
                yield from _node_rows(started, event, node)


def _node_rows(started: datetime, second: Second, node: NodeReading) -> Iterator[dict[str, object]]:
    shared = {
        **_NO_CARD,
        **time_cells(started, second.elapsed_s),
        **vars(node.machine),
        "core_pct": node.machine.core_pct or None,
        "series": second.series,
        "workers": second.workers,
        "node": node.name,
    }
    if not node.gpus.gpus:
        yield shared
    for card in node.gpus.gpus:
        readings = {f"gpu_{name}": getattr(card, name) for name in _OF_A_CARD}
        yield shared | readings | {"gpu": card.index, "gpu_energy_j": _exact(card.energy_j)}


def _exact(energy_j: float | None) -> str | None:
    """The counter runs for months, so the usual seven digits would round its steps away."""
    return None if energy_j is None else f"{energy_j:.3f}"
