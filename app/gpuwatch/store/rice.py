"""Rice codes for a block's columns: noise of a known size, on which zlib wastes a third.

docs/formats.md has the layout. Sums wrap around in 64 bits, the same way in both directions.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator

import numpy as np

from gpuwatch.records.steps import Ints

MARK = b"R"  # zlib never starts with it
_FROM_ZERO = 2  # the first columns, whose first values count from the session's start
_TOOK, _FIRST_NAMED = 2, 5
_CHECK_BYTES = 4
_BITS = np.arange(64, dtype=np.uint64)
_WEIGHTS = np.uint64(1) << _BITS


def encode(columns: Ints) -> bytes:
    kept = columns.shape[1]
    header = columns[:_FROM_ZERO, 0].tolist()
    lows, highs = [], []
    constant = (columns[:, 1:] == columns[:, -1:]).all(axis=1).tolist()
    for at in range(len(columns)):
        if constant[at] and (at < _FROM_ZERO or columns[at, 0] == columns[at, -1]):
            header += [0, int(columns[at, -1]), -1]
            continue
        basis, centre, offsets = _least_offsets(columns, at)
        if not offsets.any():
            header += [basis, centre, -1]
            continue
        folded = ((offsets << 1) ^ (offsets >> 63)).view(np.uint64)
        width = min(63, max(0, int(folded.sum(dtype=float) / kept).bit_length() - 1))
        header += [basis, centre, width]
        lows.append((folded[:, None] >> _BITS[:width] & _WEIGHTS[0]).astype(np.uint8).ravel())
        highs.append((folded >> _BITS[width]).astype(np.int64))
    ends = np.cumsum(np.concatenate([*highs, [0]]) + 1)
    unary = np.zeros(ends[-1], np.uint8)
    unary[ends[:-1] - 1] = 1
    body = b"".join(map(_varint, header)) + np.packbits(np.concatenate([*lows, unary])).tobytes()
    return MARK + _check(body, kept) + body


def decode(packed: bytes, count: int, kept: int) -> Ints:
    body = packed[len(MARK) + _CHECK_BYTES :]
    if packed != MARK + _check(body, kept) + body:
        raise ValueError("a block of steps fails its check")
    stream = iter(body)
    firsts = [_read_varint(stream) for _ in range(_FROM_ZERO)]
    plans = [[_read_varint(stream) for _ in range(3)] for _ in range(count)]
    bits = np.unpackbits(np.frombuffer(bytes(stream), np.uint8))
    widths = [width for _, _, width in plans if width >= 0]
    ends = np.flatnonzero(bits[kept * sum(widths) :])
    highs = iter((np.diff(ends, prepend=-1) - 1).astype(np.uint64).reshape(len(widths), kept))
    columns = np.empty((count, kept), np.int64)
    for at, (basis, centre, width) in enumerate(plans):
        columns[at] = centre
        if width >= 0:
            lows, bits = bits[: kept * width].reshape(kept, width), bits[kept * width :]
            folded = next(highs) << _BITS[width] | lows @ _WEIGHTS[:width]
            columns[at] += (folded >> _BITS[1]).view(np.int64) ^ -(folded.view(np.int64) & 1)
        if basis:
            columns[at] += _basis(columns, at, basis)
    columns[:_FROM_ZERO, 0] = firsts
    return columns


def _basis(columns: Ints, at: int, basis: int) -> Ints:
    """The last phase is nearly what the phases before it leave of the step."""
    left: Ints = columns[_TOOK] - columns[at - basis + 1 : at].sum(axis=0)
    return left


def _least_offsets(columns: Ints, at: int) -> tuple[int, int, Ints]:
    """The basis that leaves least to store, the median against it, and the offsets from that."""
    bases = range(1, at - _FIRST_NAMED + 2)
    ways = np.array([columns[at], *(columns[at] - _basis(columns, at, each) for each in bases)])
    centres = np.sort(ways)[:, (ways.shape[1] - 1) // 2]
    offsets = ways - centres[:, None]
    if at < _FROM_ZERO:
        offsets[:, 0] = 0
    best = int(np.abs(offsets.astype(float)).sum(axis=1).argmin()) if bases else 0
    return best, int(centres[best]), offsets[best]


def _check(body: bytes, kept: int) -> bytes:
    return zlib.crc32(body, kept).to_bytes(_CHECK_BYTES, "little")


def _varint(value: int) -> bytes:
    folded, digits = (value << 1) ^ (value >> 63), []
    while folded > 0x7F:
        digits.append(folded & 0x7F | 0x80)
        folded >>= 7
    return bytes([*digits, folded])


def _read_varint(stream: Iterator[int]) -> int:
    folded = 0
    for at, digit in enumerate(stream):
        folded |= (digit & 0x7F) << 7 * at
        if digit < 0x80:
            break
    return (folded >> 1) ^ -(folded & 1)
