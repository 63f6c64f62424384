"""Packs steps into a few bytes each.

Every column becomes small 64-bit integers. Those are kept as Rice codes or, where that is smaller,
as bytes grouped by significance: the high ones are nearly all zero, and zlib makes nothing of them.
"""

from __future__ import annotations

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gpuwatch.records.steps import DEVICE, UNKNOWN_NS, Ints, Steps
from gpuwatch.store import rice

_FIXED_COLUMNS = 5
# Digits of noise do not compress, so longer steps are kept in coarser units, to within 0.025%.
_UNITS_NS = np.array([1, 10, 100, 1000])
_LEAST_UNITS_IN_A_STEP = 4000
_NOISE_BYTES, _HEADER_BYTES = 4, 40
_STEPS_AT_ONCE = 5000


@dataclass(frozen=True)
class Block:
    count: int
    kept: int
    unit_ns: int
    durations_json: str
    packed: bytes


def pack(steps_by_worker: Mapping[int, Steps]) -> dict[int, Block]:
    alike: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for worker, steps in steps_by_worker.items():
        alike[len(steps), *steps.durations].append(worker)
    blocks: dict[int, Block] = {}
    for workers in alike.values():
        at_once = max(1, _STEPS_AT_ONCE // len(steps_by_worker[workers[0]]))
        for at in range(0, len(workers), at_once):
            some = workers[at : at + at_once]
            blocks.update(zip(some, _pack_alike([steps_by_worker[w] for w in some]), strict=True))
    return {worker: blocks[worker] for worker in steps_by_worker}


def _pack_alike(runs: Sequence[Steps]) -> Iterator[Block]:
    """Runs of one length with the same durations, each a row of every array here."""
    names, kept = list(runs[0].durations), len(runs[0])
    fixed = ((s.ordinal, s.start_ns, s.end_ns, s.items.view(np.int64), s.warm) for s in runs)
    rows = [(*first, *s.durations.values()) for first, s in zip(fixed, runs, strict=True)]
    ordinal, start_ns, end_ns, items, warm, *others_ns = np.array(rows, "<i8").swapaxes(0, 1)
    coarsest_ns = (end_ns - start_ns).min(axis=1) // _LEAST_UNITS_IN_A_STEP
    units_ns: Ints = _UNITS_NS[_UNITS_NS[1:].searchsorted(coarsest_ns, "right")]

    def in_units(values_ns: Ints) -> Ints:
        return (values_ns + units_ns[:, None] // 2) // units_ns[:, None]

    start, end = in_units(start_ns), in_units(end_ns)
    others = (np.where(each < 0, 0, in_units(each) + 1) for each in others_ns)
    durations = _against_step(dict(zip(names, others, strict=True)), took := end - start)
    tables = np.stack([ordinal, start, took, items, warm, *durations.values()], axis=1)
    tables[:, 0, 1:] -= ordinal[:, :-1]
    tables[:, 1, 1:] -= end[:, :-1]
    names_json = json.dumps(names, separators=(",", ":"))
    for steps, unit_ns, table, packed in zip(
        runs, units_ns.tolist(), tables, rice.encode(tables), strict=True
    ):
        # Only patterns and rare values favour zlib, and trying it takes longer than all the rest.
        if len(packed) > _NOISE_BYTES * kept * (1 + len(names)) + _HEADER_BYTES:
            packed = min(packed, _zip(table), key=len)
        yield Block(steps.count, kept, unit_ns, names_json, packed)


def unpack(block: Block) -> Steps:
    names = json.loads(block.durations_json)
    decode = rice.decode if block.packed.startswith(rice.MARK) else _unzip
    columns = decode(block.packed, _FIXED_COLUMNS + len(names), block.kept)
    ordinal_steps, gap, took, items, warm, *others = columns
    durations = _against_step(dict(zip(names, others, strict=True)), took)
    end = np.cumsum(gap + took)
    return Steps(
        count=block.count,
        ordinal=np.cumsum(ordinal_steps),
        start_ns=(end - took) * block.unit_ns,
        end_ns=end * block.unit_ns,
        items=items.view(np.float64),
        warm=warm.astype(bool),
        durations={
            name: np.where(each == 0, UNKNOWN_NS, (each - 1) * block.unit_ns)
            for name, each in durations.items()
        },
    )


def _zip(columns: Ints) -> bytes:
    return zlib.compress(columns.view(np.uint8).reshape(*columns.shape, 8).swapaxes(1, 2).tobytes())


def _unzip(packed: bytes, count: int, kept: int) -> Ints:
    by_byte = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(count, 8, kept)
    return np.ascontiguousarray(by_byte.swapaxes(1, 2)).view("<i8")[:, :, 0].astype(np.int64)


def _against_step(durations: dict[str, Ints], took: Ints) -> dict[str, Ints]:
    """The device's time is nearly the step's, so their difference is smaller. Its own inverse."""
    return {name: took + 1 - each if name == DEVICE else each for name, each in durations.items()}
