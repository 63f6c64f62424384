"""Spares the rasterizer what it can: each point costs it 50 µs, and a frame has hundreds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gpuwatch.render.raster import Cell, Position, Stroke, rasterize

Dot = tuple[int, int]  # from the bottom left corner of the canvas

_ACROSS, _UP = 2, 4  # dots in a cell
_BITS = ((0x40, 0x04, 0x02, 0x01), (0x80, 0x20, 0x10, 0x08))  # by column, from the bottom
_BRAILLE = 0x2800
_RASTERS_KEPT = 8  # more than any tab has plots
_rasters: dict[object, list[list[Cell]]] = {}  # the one least lately used comes first


def draw_strokes(strokes: Sequence[Stroke], columns: int, rows: int) -> list[list[Cell]]:
    """As `rasterize`, with filled strokes under all others."""
    lines = [_without_level_middles(each) for each in strokes if not each.filled]
    # A settled figure moves by less than a dot.
    key = (columns, rows, *((each.ink, each.joined, *map(_dot, each.positions)) for each in lines))
    _rasters[key] = _rasters.pop(key, []) or rasterize(lines, columns, rows)
    cells = [row.copy() for row in _rasters[key]]
    if len(_rasters) > _RASTERS_KEPT:
        del _rasters[next(iter(_rasters))]
    for stroke in strokes:
        if stroke.filled:
            _fill_below(filter(None, map(_dot, stroke.positions)), stroke.ink, cells)
    return cells


def _dot(position: Position) -> Dot | None:
    across, up = (position[0] + 0.5) * _ACROSS, (position[1] + 0.5) * _UP
    return (math.floor(across), math.floor(up)) if math.isfinite(across + up) else None


def _without_level_middles(stroke: Stroke) -> Stroke:
    if not stroke.joined:
        return stroke
    kept: list[Position] = []
    for _, group in itertools.groupby(stroke.positions, lambda at: (dot := _dot(at)) and dot[1]):
        level = list(group)
        kept += level if len(level) < 3 else (level[0], level[-1])
    return replace(stroke, positions=kept)


def _fill_below(tops: Iterable[Dot], ink: str, cells: list[list[Cell]]) -> None:
    """Down to the baseline, which runs through the middle of the bottom row."""
    rows, columns, baseline = len(cells), len(cells[0]), _UP // 2
    bits: dict[tuple[int, int], int] = {}
    for across, up in tops:
        column, side = divmod(min(max(across, 1), columns * _ACROSS - 2), _ACROSS)
        up = min(max(up, baseline), (rows - 1) * _UP + baseline - 1)
        for row in range(up // _UP + 1):
            lit = _BITS[side][0 if row else baseline : up - row * _UP + 1]
            bits[row, column] = bits.get((row, column), 0) | sum(lit)
    for (row, column), lit_bits in bits.items():
        if cells[-1 - row][column][0] == " ":
            cells[-1 - row][column] = (chr(_BRAILLE + lit_bits), ink)
