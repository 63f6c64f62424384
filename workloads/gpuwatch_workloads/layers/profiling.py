"""What the engine calls: builds a workload's model, and yields its layers' times."""

from __future__ import annotations

import contextlib
import gc
import importlib
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import torch

import gpuwatch
from gpuwatch.records.layers import OPS, Grid, Size
from gpuwatch_workloads.layers.passes import Passes
from gpuwatch_workloads.layers.skeleton import Part, Skeleton, bytes_of
from gpuwatch_workloads.layers.splitting import split
from gpuwatch_workloads.layers.visits import (
    Message,
    Visits,
    lack_of_room,
    marked,
    unless_out_of_memory,
)

# Weights, gradients and two moments, and as much again to leave the layers room to work in.
_ROOM_FOR_THE_WHOLE = 8


def profile(
    worker: gpuwatch.Worker,
    module: str,
    params: dict[str, Any],
    grid: dict[str, Any],
    given_up: list[Message],
) -> Iterator[Message]:
    asked, ranks, device = Grid(**grid), worker.world_size, worker.device
    torch.manual_seed(0)  # all ranks must draw the same inputs
    config = importlib.import_module(module).model_config(
        **{**params, "seq_len": max(asked.seq_lens)}
    )
    dtype = _dtype(params, config)
    skeleton = Skeleton(config, dtype, device, remote_code=bool(params.get("trust_remote_code")))
    glue_bytes = bytes_of(skeleton.glue.parameters())
    if lack := lack_of_room(device, glue_bytes, ranks, "What lies between this model's layers"):
        raise gpuwatch.UsageError(f"{lack} Use a smaller model, or a 16-bit dtype.")
    with skeleton.filled(skeleton.glue):
        layers, parts = skeleton.find_layers()
        name = type(skeleton.model).__name__
        setting = f"{name} · {str(dtype).removeprefix('torch.')} · {device}"
        yield {"kind": "model", "layers": [asdict(each) for each in layers], "setting": setting}
        if ranks > 1:
            split(skeleton)
        yield from ({"kind": "note", "text": text} for text in _remarks(skeleton, params, ranks))
        gc.freeze()  # a full collection over transformers takes longer than many a layer
        whole = skeleton.whole()
        needed = _ROOM_FOR_THE_WHOLE * bytes_of(whole.parameters())
        lack = lack_of_room(device, needed, ranks, "with room to train, it")
        if asked.with_whole and not lack:
            groups = [[*parts, whole]]
        else:
            groups = [[part] for part in parts]
            if asked.with_whole:
                where = f" at world size {ranks}" * (len(asked.world_sizes) > 1)
                yield {"kind": "note", "text": f"The whole model is not timed{where}: {lack}"}
        sizes = [Size(ranks, length, batch) for length in asked.seq_lens for batch in asked.batches]
        # As the workloads' own steps have it.
        optimizer = torch.optim.Adam if module.endswith(".gpt2") else torch.optim.AdamW
        for number, group in enumerate(groups):
            for message in _time_group(Passes(skeleton, optimizer), group, sizes, asked, given_up):
                if "share" in message:
                    message["share"] = (number + message["share"]) / len(groups)
                yield message


def _time_group(
    passes: Passes, group: list[Part], sizes: list[Size], grid: Grid, given_up: list[Message]
) -> Iterator[Message]:
    """The group's last part holds the weights of all."""
    skeleton, holder, ranks = passes.skeleton, group[-1], sizes[0].world_size
    yield {"kind": "doing", "text": f"building {holder.name}", "share": 0}
    with contextlib.ExitStack() as stack:
        lack = lack_of_room(skeleton.device, bytes_of(holder.parameters()), ranks, "Holding it")
        lack = lack or unless_out_of_memory(
            lambda: stack.enter_context(skeleton.filled(holder)), ranks
        )
        if lack:
            yield from (marked(p, size, OPS, lack, memory=True) for p in group for size in sizes)
            return
        visits, order = Visits(passes, group, given_up), sizes * grid.repeats
        subject = f"{holder.name}, " * (len(group) == 1)
        for done, size in enumerate(order):
            text = f"{subject}batch {size.batch} × {size.seq_len} tokens"
            text += f" on {ranks} ranks" * (ranks > 1)
            yield {"kind": "doing", "text": text, "share": done / len(order)}
            yield from visits.visit(size, grid.visit_s)


def _dtype(params: dict[str, Any], config: Any) -> torch.dtype:
    named = getattr(torch, str(params.get("dtype")), None) or config.dtype
    return named if isinstance(named, torch.dtype) else torch.float32


def _remarks(skeleton: Skeleton, params: dict[str, Any], ranks: int) -> Iterator[str]:
    if skeleton.tied:
        yield "The embedding and the head share a matrix, whose update counts under the embedding."
    if params.get("compile") not in (None, "off") or params.get("cache") == "static":
        yield "Layers are timed uncompiled, with a dynamic cache."
    if ranks > 1 and params.get("plan") not in (None, "megatron"):
        yield "Ranks split the layers as plan=megatron does, whatever the plan."
