"""Visits each size in turn, with the parts taking turns within a visit, so that all drift alike."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import torch

from gpuwatch.errors import UsageError
from gpuwatch.host.failures import cause_of
from gpuwatch.records.layers import INFERENCE_OPS, OPS, TRAINING_OPS, Size
from gpuwatch_workloads.layers import needs
from gpuwatch_workloads.layers.clock import largest
from gpuwatch_workloads.layers.passes import Passes, Timed
from gpuwatch_workloads.layers.skeleton import Part
from gpuwatch_workloads.support.memory import require_room

Message = dict[str, Any]
_MOST_ROUNDS = 20
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "ALLOC_FAILED")


def lack_of_room(device: str, needed_bytes: int, ranks: int, what: str = "It") -> str | None:
    """Why that much on each rank does not fit. If it does not on one, it does not on any."""
    lack = None
    try:
        require_room(device, needed_bytes * (ranks if device == "cpu" else 1), what, "")
    except UsageError as error:
        lack = str(error).strip()
    return (lack or "Another rank lacks the memory.") if largest(bool(lack)) else None


def unless_out_of_memory(action: Callable[[], object], ranks: int) -> str | None:
    """Do it, or say how it ran out. A rank cannot go on alone: its peers may be in a collective."""
    try:
        action()
    except Exception as error:
        typed = isinstance(error, torch.OutOfMemoryError | MemoryError)
        if not typed and not any(words in str(error) for words in _OUT_OF_MEMORY):
            raise
        cause = cause_of(error).partition(" GPU ")[0]  # CUDA's goes on for a paragraph
        if ranks > 1:
            raise MemoryError(cause) from error
        return cause
    return None


def marked(part: Part, size: Size, ops: Sequence[str], problem: str, *, memory: bool) -> Message:
    cells = _cells(part, size, ops)
    return {"kind": "marked", **cells, "problem": problem, "out_of_memory": memory}


def _cells(part: Part, size: Size, ops: Sequence[str]) -> Message:
    return {"layer": part.name, "size": asdict(size), "ops": list(ops)}


class Visits:
    def __init__(self, passes: Passes, parts: list[Part], given_up: list[Message]) -> None:
        self._skeleton, self._passes, self._parts = passes.skeleton, passes, parts
        self._warm: set[Size] = set()
        self._dropped = {
            (each["layer"], Size(**each["size"]), op) for each in given_up for op in each["ops"]
        }

    def visit(self, size: Size, least_s: float) -> Iterator[Message]:
        limit = getattr(self._skeleton.config, "max_position_embeddings", None) or size.seq_len
        if size.seq_len > limit > 0:
            problem = f"The model takes at most {limit} tokens."
            yield from (marked(part, size, OPS, problem, memory=False) for part in self._parts)
            return
        if size not in self._warm:
            yield from self._round(size, [], check=True)
            yield {"kind": "trying", "cells": None}
            self._warm.add(size)
        began = time.perf_counter()
        times: list[tuple[str, str, float, int]] = []
        for number in range(_MOST_ROUNDS):
            yield from self._round(size, times, check=not number)
            if largest(time.perf_counter() - began) >= least_s:
                break
        yield {"kind": "timed", "size": asdict(size), "times": times}

    def _round(self, size: Size, times: list[Any], *, check: bool) -> Iterator[Message]:
        """An op that fails takes along those that need it: decode, backward and the optimizer."""
        for chain, run in ((INFERENCE_OPS, self._passes.infer), (TRAINING_OPS, self._passes.train)):
            for part in self._parts:
                ops = [op for op in chain if (part.name, size, op) not in self._dropped]
                with contextlib.closing(run(part, size)) as timed:
                    for at, op in enumerate(ops):
                        if size not in self._warm:
                            yield {"kind": "trying", "cells": _cells(part, size, ops[at:])}
                        lack = self._lack(part, size, op) if check else None
                        lack = lack or unless_out_of_memory(
                            partial(_keep_next, times, part.name, timed), size.world_size
                        )
                        if lack:
                            self._dropped.update((part.name, size, each) for each in ops[at:])
                            yield marked(part, size, ops[at:], lack, memory=True)
                            break

    def _lack(self, part: Part, size: Size, op: str) -> str | None:
        """CUDA says when it runs out. The CPU would swap, or have something killed."""
        device = self._skeleton.device
        if op == "decode" or (device.startswith("cuda") and size.world_size == 1):
            return None
        if op == "optimizer":
            needed = needs.optimizer_bytes(self._passes.updated_with(part), self._passes.moments)
        else:
            needed = needs.working_bytes(self._skeleton, part, size, op)
        return lack_of_room(device, needed, size.world_size)


def _keep_next(times: list[Any], layer: str, timed: Iterator[Timed]) -> None:
    times.append((layer, *next(timed)))
