"""The steps table: a row for each step that was kept."""

from __future__ import annotations

import csv
import functools
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from gpuwatch.records.events import Event, Second
from gpuwatch.records.steps import DEVICE, DEVICE_WAIT, PHASE_PREFIX, QUEUE, UNKNOWN_NS, Steps
from gpuwatch.store.csv_tables import cell
from gpuwatch.store.database import Database
from gpuwatch.store.number_cells import as_csv, chosen, fixed_point

STEP_COLUMNS = (
    "series", "workers", "worker", "rank", "node", "sampled", "weight", "step", "start_s",
    "end_s", "latency_ms", "items", "warm", "queue_ms", "device_ms", "device_wait_ms",
)  # fmt: skip
_BATCH_CELLS = 200_000
_NS_IN_MS, _NS_IN_S = 6, 9  # as powers of ten


class _Block(NamedTuple):
    shared_cells: str
    steps: Steps


def phase_names(path: Path) -> list[str]:
    """In the order in which they first ran."""
    query = "SELECT durations_json FROM step_blocks GROUP BY 1 ORDER BY min(rowid)"
    with Database(path) as database, database.reading():
        names = dict.fromkeys(name for row in database.query(query) for name in json.loads(row[0]))
        phases = [name for name in names if name.startswith(PHASE_PREFIX)]
    return [name.removeprefix(PHASE_PREFIX) for name in phases]


def write_steps_csv(file: BinaryIO, events: Iterable[Event], phases: Sequence[str]) -> None:
    header = io.StringIO()
    csv.writer(header).writerow([*STEP_COLUMNS, *(f"phase_{name}_ms" for name in phases)])
    file.write(header.getvalue().encode(errors="backslashreplace"))
    durations = [QUEUE, DEVICE, DEVICE_WAIT, *(PHASE_PREFIX + name for name in phases)]
    for batch in _batches(events, _BATCH_CELLS // (len(STEP_COLUMNS) + len(phases))):
        file.write(_rows(batch, durations))


def _batches(events: Iterable[Event], rows: int) -> Iterator[list[_Block]]:
    batch: list[_Block] = []
    room = rows
    for second in (event for event in events if isinstance(event, Second)):
        places = {row.worker: _place_cells(row.rank, row.node) for row in second.rows}
        for worker, steps in second.steps.items():
            weight = f"true,{steps.count / len(steps)!r}" if steps.sampled else "false,1"
            cells = f"{second.series},{second.workers},{worker},{places.get(worker, ',')},{weight}"
            batch.append(_Block(cells, steps))
            if (room := room - len(steps)) <= 0:
                yield batch
                batch, room = [], rows
    if batch:
        yield batch


@functools.lru_cache(maxsize=4096)
def _place_cells(rank: int | None, node: str | None) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow([rank, cell(node)])
    return text.getvalue().encode("ascii", "backslashreplace").decode()


def _rows(batch: Sequence[_Block], durations: Sequence[str]) -> bytes:
    steps = Steps.join([block.steps for block in batch])
    block_of_row = np.repeat(np.arange(len(batch)), [len(block.steps) for block in batch])
    amounts, amount_of_row = np.unique(steps.items, return_inverse=True)
    unknown = np.full(len(steps), UNKNOWN_NS)
    return as_csv(
        [
            chosen([block.shared_cells for block in batch], block_of_row),
            fixed_point(steps.ordinal + 1),
            fixed_point(steps.start_ns, _NS_IN_S),
            fixed_point(steps.end_ns, _NS_IN_S),
            fixed_point(steps.latency_ns, _NS_IN_MS),
            chosen(
                [f"{each:.15g}" if np.isfinite(each) else "" for each in amounts], amount_of_row
            ),
            chosen(["false", "true"], steps.warm.view(np.uint8)),
            *(fixed_point(steps.durations.get(name, unknown), _NS_IN_MS) for name in durations),
        ]
    )
