"""Time per layer. Hosts import this, so it needs the standard library alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

INFERENCE_OPS = ("prefill", "decode")
TRAINING_OPS = ("forward", "backward", "optimizer")
OPS = (*INFERENCE_OPS, *TRAINING_OPS)
EMBEDDING, HEAD = "embedding", "head"
WHOLE = "whole model"  # timed as a layer is, to check the layers against


@dataclass(frozen=True)
class Grid:
    """What to measure. An empty list of sizes is filled in from the workload's parameters."""

    batches: tuple[int, ...] = ()
    seq_lens: tuple[int, ...] = ()
    world_sizes: tuple[int, ...] = (1,)
    repeats: int = 3  # visits to each size
    visit_s: float = 0.5  # a visit goes on with more rounds until it has lasted this long
    with_whole: bool = True


@dataclass(frozen=True, order=True)
class Size:
    world_size: int
    seq_len: int
    batch: int


@dataclass(frozen=True)
class Layer:
    name: str
    measured_as: str  # the first of the blocks that are identical to it, or else itself
    param_bytes: int


@dataclass(frozen=True)
class Cell:
    """It has times, or else a problem."""

    layer: str
    op: str
    size: Size
    mean_ms: float | None = None
    p50_ms: float | None = None
    rounds: int = 0
    output_bytes_per_sample: int | None = None
    problem: str | None = None
    out_of_memory: bool = False


@dataclass(frozen=True)
class LayerProfile:
    workload: str
    setting: str = ""  # the model's class, its dtype and the device
    layers: tuple[Layer, ...] = ()  # every one, in model order
    cells: tuple[Cell, ...] = ()  # of the layers that were measured, and of the whole model
    done: int = 0
    total: int = 0
    doing: str = ""  # empty once it has ended
    notes: tuple[str, ...] = ()
    error: str | None = None

    @property
    def sizes(self) -> list[Size]:
        return sorted({cell.size for cell in self.cells})

    @property
    def has_times(self) -> bool:
        return any(cell.mean_ms is not None for cell in self.cells)

    @classmethod
    def from_json(cls, plain: Mapping[str, Any]) -> LayerProfile:
        nested: dict[str, Any] = {
            "layers": tuple(Layer(**each) for each in plain["layers"]),
            "cells": tuple(
                Cell(**{**each, "size": Size(**each["size"])}) for each in plain["cells"]
            ),
            "notes": tuple(plain["notes"]),
        }
        return cls(**{**plain, **nested})
