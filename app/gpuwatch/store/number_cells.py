"""Turns whole columns into CSV text at once. A Python call for each cell is ten times slower.

A column is a matrix of bytes with a row for each cell, and zero bytes where a cell is shorter.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gpuwatch.records.steps import Ints

Cells = NDArray[np.uint8]

_GROUP = 10_000
_FOUR_DIGITS = np.array([b"%04d" % each for each in range(_GROUP)]).view(np.uint32)
_FEWEST_DECIMALS = 3


def fixed_point(values: Ints, decimals: int = 0) -> Cells:
    """Each value over 10 to the power of `decimals`, exactly. A negative one is an empty cell."""
    known = values >= 0
    if not known.any():
        return np.zeros((len(values), 0), np.uint8)
    values = np.where(known, values, 0)
    if decimals > _FEWEST_DECIMALS and not (values % 1000).any():
        values, decimals = values // 1000, decimals - 3
    width = max(len(str(values.max())), decimals + 1)
    digits, whole = _digits(values, width), width - decimals
    for place in range(whole - 1):
        digits[:, place] *= values >= 10 ** (width - 1 - place)
    if decimals:
        point = np.full((len(values), 1), ord("."), np.uint8)
        digits = np.hstack([digits[:, :whole], point, digits[:, whole:]])
    digits[~known] = 0
    return digits


def chosen(texts: Sequence[str], choices: NDArray[np.integer]) -> Cells:
    """For each choice, the text of that index. The texts are ASCII."""
    cells: Cells = np.array(texts, dtype="S")[choices].view(np.uint8)
    return cells.reshape(len(choices), -1)


def as_csv(columns: Sequence[Cells]) -> bytes:
    ends = np.cumsum([column.shape[1] + 1 for column in columns])
    table = np.full((len(columns[0]), ends[-1] + 1), ord(","), np.uint8)
    for column, end in zip(columns, ends, strict=True):
        table[:, end - 1 - column.shape[1] : end - 1] = column
    table[:, -2:] = tuple(b"\r\n")
    return table.tobytes().translate(None, b"\0")


def _digits(values: Ints, width: int) -> Cells:
    groups = np.empty((len(values), -(-width // 4)), np.uint32)
    for place in reversed(range(groups.shape[1])):
        higher = values // _GROUP
        groups[:, place] = _FOUR_DIGITS[values - higher * _GROUP]
        values = higher
    return groups.view(np.uint8)[:, -width:]
