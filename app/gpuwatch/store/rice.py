"""Rice codes for a block's columns: noise of a known size, on which zlib wastes a third.

docs/formats.md has the layout. Sums wrap around in 64 bits, the same way in both directions.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gpuwatch.records.steps import Floats, Ints

MARK = b"R"  # zlib never starts with it
_FROM_ZERO = 2  # the first columns, whose first values count from the session's start
_TOOK, _FIRST_NAMED = 2, 5
_CHECK_BYTES = 4
_BITS = np.arange(64, dtype=np.uint64)
_WEIGHTS = np.uint64(1) << _BITS


def encode(tables: Ints) -> list[bytes]:
    """Each of several tables of one shape: numpy takes as long to start as to do a small one."""
    kept = tables.shape[2]
    bases, centres, offsets = _least_offsets(tables)
    folded = ((offsets << 1) ^ (offsets >> 63)).view(np.uint64)
    _, bit_lengths = np.frexp(folded.sum(axis=2, dtype=float) // kept)
    widths = np.where(folded.any(axis=2), (bit_lengths - 1).clip(0, 63), -1)
    plans = np.stack([bases, centres, widths], axis=2).reshape(len(tables), -1)
    headers = np.hstack([tables[:, :_FROM_ZERO, 0], plans]).tolist()
    bodies = (
        b"".join(map(_varint, header)) + _bits(*rest)
        for header, *rest in zip(headers, folded, widths.tolist(), strict=True)
    )
    return [MARK + _check(body, kept) + body for body in bodies]


def _bits(folded: NDArray[np.uint64], widths: list[int]) -> bytes:
    stored = [(folded[at], width) for at, width in enumerate(widths) if width >= 0]
    if not stored:
        return bytes(1)
    lows = (
        np.unpackbits(column.view(np.uint8).reshape(-1, 8), 1, width, "little").ravel()
        for column, width in stored
        if width
    )
    highs = np.concatenate([column >> _BITS[width] for column, width in stored])
    ends = (highs.view(np.int64) + 1).cumsum()
    unary = np.zeros(ends[-1] + 1, np.uint8)
    unary[ends - 1] = 1
    return np.packbits(np.concatenate([*lows, unary])).tobytes()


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
    left: Ints = columns[..., _TOOK, :] - columns[..., at - basis + 1 : at, :].sum(axis=-2)
    return left


def _least_offsets(tables: Ints) -> tuple[Ints, Ints, Ints]:
    """For each column the basis that leaves least to store, its median, and the offsets from it."""
    values = tables.copy()
    values[:, :_FROM_ZERO, 0] = values[:, :_FROM_ZERO, -1]  # those are in the header
    centres, offsets = _around_median(values)
    offsets[:, :_FROM_ZERO, 0] = 0
    bases = np.zeros_like(centres)
    for at in range(_FIRST_NAMED, tables.shape[1]):
        for basis in range(1, at - _FIRST_NAMED + 2):
            centre, offset = _around_median(tables[:, at] - _basis(tables, at, basis))
            less = _size(offset) < _size(offsets[:, at])
            bases[less, at] = basis
            centres[less, at], offsets[less, at] = centre[less], offset[less]
    return bases, centres, offsets


def _around_median(values: Ints) -> tuple[Ints, Ints]:
    centres = np.sort(values)[..., (values.shape[-1] - 1) // 2]
    return centres, values - centres[..., None]


def _size(offsets: Ints) -> Floats:
    size: Floats = np.abs(offsets, dtype=float).sum(axis=-1)
    return size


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
