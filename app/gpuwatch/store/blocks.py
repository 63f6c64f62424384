"""Packs steps into a few bytes each.

Every column becomes small 64-bit integers. Those are kept as Rice codes or, where that is smaller,
as bytes grouped by significance: the high ones are nearly all zero, and zlib makes nothing of them.
"""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass

import numpy as np

from gpuwatch.records.steps import DEVICE, UNKNOWN_NS, Ints, Steps
from gpuwatch.store import rice

_FIXED_COLUMNS = 5
# Digits of noise do not compress, so longer steps are kept in coarser units, to within 0.025%.
_UNITS_NS = (1, 10, 100, 1000)
_LEAST_UNITS_IN_A_STEP = 4000
_NOISE_BYTES, _HEADER_BYTES = 4, 40


@dataclass(frozen=True)
class Block:
    count: int
    kept: int
    unit_ns: int
    durations_json: str
    packed: bytes


def pack(steps: Steps) -> Block:
    coarsest_ns = (steps.end_ns - steps.start_ns).min() / _LEAST_UNITS_IN_A_STEP
    unit_ns = max((each for each in _UNITS_NS if each <= coarsest_ns), default=1)

    def in_units(values_ns: Ints) -> Ints:
        return (values_ns + unit_ns // 2) // unit_ns if unit_ns > 1 else values_ns

    start, end = in_units(steps.start_ns), in_units(steps.end_ns)
    durations = {
        name: np.where(each < 0, 0, in_units(each) + 1) for name, each in steps.durations.items()
    }
    took = end - start
    columns = [steps.ordinal, start, took, steps.items.view(np.int64), steps.warm]
    table = np.array([*columns, *_against_step(durations, took).values()], dtype="<i8")
    table[0, 1:] -= steps.ordinal[:-1]
    table[1, 1:] -= end[:-1]
    packed = rice.encode(table)
    # Only patterns and rare values favour zlib, and trying it takes as long again.
    if len(packed) > _NOISE_BYTES * len(steps) * (1 + len(durations)) + _HEADER_BYTES:
        packed = min(packed, _zip(table), key=len)
    names = json.dumps(list(steps.durations), separators=(",", ":"))
    return Block(steps.count, len(steps), unit_ns, names, packed)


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
