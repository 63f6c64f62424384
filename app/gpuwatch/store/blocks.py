"""Packs steps into a few bytes each.

Every column becomes small 64-bit integers, whose bytes are then grouped by significance. The high
bytes are nearly all zero, and zlib makes nothing of them.
"""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass

import numpy as np

from gpuwatch.records.steps import UNKNOWN_NS, Ints, Steps

_FIXED_COLUMNS = 5
_COARSE_UNIT_NS = 100
_COARSE_FROM_NS = 1_000_000  # from here up, the coarse unit errs by at most 0.01%


@dataclass(frozen=True)
class Block:
    count: int
    kept: int
    unit_ns: int
    durations_json: str
    packed: bytes


def pack(steps: Steps) -> Block:
    coarse = (steps.end_ns - steps.start_ns).min() >= _COARSE_FROM_NS
    unit_ns = _COARSE_UNIT_NS if coarse else 1

    def in_units(values_ns: Ints) -> Ints:
        return (values_ns + unit_ns // 2) // unit_ns

    start, end = in_units(steps.start_ns), in_units(steps.end_ns)
    columns = [
        np.diff(steps.ordinal, prepend=0),
        start - np.concatenate([[0], end[:-1]]),
        end - start,
        steps.items.view(np.int64),
        steps.warm.astype(np.int64),
        *(np.where(each < 0, 0, in_units(each) + 1) for each in steps.durations.values()),
    ]
    by_byte = np.array(columns, dtype="<i8").view(np.uint8).reshape(len(columns), len(steps), 8)
    packed = zlib.compress(by_byte.transpose(0, 2, 1).tobytes())
    return Block(steps.count, len(steps), unit_ns, json.dumps(list(steps.durations)), packed)


def unpack(block: Block) -> Steps:
    names = json.loads(block.durations_json)
    by_byte = np.frombuffer(zlib.decompress(block.packed), np.uint8)
    by_value = by_byte.reshape(_FIXED_COLUMNS + len(names), 8, block.kept).transpose(0, 2, 1)
    columns = np.ascontiguousarray(by_value).view("<i8")[:, :, 0].astype(np.int64)
    ordinal_steps, gap, took, items, warm, *durations = columns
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
            for name, each in zip(names, durations, strict=True)
        },
    )
