"""Builds a BLOOM block, or one rank's share of it, and what it is called with."""

from __future__ import annotations

from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from transformers.models.bloom.modeling_bloom import BloomBlock, build_alibi_tensor

import gpuwatch
from gpuwatch_workloads.support import ranks
from gpuwatch_workloads.support.sharding import COLWISE, REPLICATE, ROWWISE, SHAPES, Sharding

_ROWS_AT_ONCE = 256


def weight_bytes(config: Any, sharding: Sharding, world_size: int, dtype: torch.dtype) -> int:
    """A rank's share, and the one layer that it holds whole for a moment."""
    whole = {name: rows * columns for name, (rows, columns) in SHAPES.items()}
    split = [size for name, size in whole.items() if sharding.styles[name] != REPLICATE]
    squares = float(sum(whole.values()))
    if world_size > 1 and split:
        squares += sum(split) / world_size - sum(split) + max(split)
    return int(squares * config.hidden_size**2 * dtype.itemsize)


def activation_bytes(
    config: Any, batch: int, seq_len: int, dtype: torch.dtype, *, backward: bool
) -> int:
    """An estimate of a step's peak, as if nothing were split."""
    per_token = (44 if backward else 26) * config.hidden_size * dtype.itemsize
    scores = (4 if backward else 3) * config.n_head * seq_len * 4
    return int(batch * seq_len * (per_token + scores))


def build(config: Any, sharding: Sharding, worker: gpuwatch.Worker, dtype: torch.dtype) -> Any:
    """Every host gets the same weights, so a rank keeps its slice and no weight is sent."""
    with torch.device("meta"):
        block = BloomBlock(config, layer_idx=0).requires_grad_(False).eval()
    mesh = ranks.mesh_of(worker) if ranks.has_peers(worker) else None
    generator = torch.Generator().manual_seed(0)
    for name, module in block.named_modules():
        for key, blank in list(module.named_parameters(recurse=False)):
            mean = 1.0 if key == "weight" and name not in SHAPES else 0.0
            values = torch.empty(blank.shape, dtype=dtype, device=worker.device)
            for rows in torch.split(values, _ROWS_AT_ONCE if values.dim() > 1 else len(values)):
                rows.copy_(torch.normal(mean, 0.02, rows.shape, generator=generator))
            setattr(module, key, torch.nn.Parameter(values, requires_grad=False))
        if mesh and sharding.styles.get(name, REPLICATE) != REPLICATE:
            _split(module, sharding.styles[name], sharding.gets_split_input(name), mesh)
    if sharding.splits_heads:
        # BLOOM keeps each head's query, key and value together, so a slice is whole heads.
        block.self_attention.num_heads //= worker.world_size
    return block


def _split(layer: torch.nn.Module, style: str, split_input: bool, mesh: DeviceMesh) -> None:
    from torch.distributed.tensor import Replicate, Shard
    from torch.distributed.tensor.parallel import (
        ColwiseParallel,
        RowwiseParallel,
        parallelize_module,
    )

    splitter = (RowwiseParallel if style == ROWWISE else ColwiseParallel)(
        input_layouts=Shard(-1) if split_input else Replicate(),
        output_layouts=Shard(-1) if style == COLWISE else Replicate(),
    )
    parallelize_module(layer, mesh, splitter, src_data_rank=None)


def inputs(
    block: Any, batch: int, seq_len: int, worker: gpuwatch.Worker
) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    """The hidden states, the same on every rank, and the block's other arguments."""
    norm = block.input_layernorm.weight
    generator = torch.Generator().manual_seed(1)
    hidden = torch.randn(batch, seq_len, len(norm), generator=generator)
    # A head's slope depends on its place among all heads, so build them all and then slice.
    heads, own_heads = block.num_heads, block.self_attention.num_heads
    first = worker.rank * own_heads % heads
    alibi = build_alibi_tensor(torch.ones(batch, seq_len), heads, norm.dtype)
    alibi = alibi.view(batch, heads, seq_len)[:, first : first + own_heads].reshape(-1, 1, seq_len)
    mask = torch.full((1, 1, seq_len, seq_len), -torch.inf).triu(1)
    hidden, alibi, mask = (each.to(worker.device, norm.dtype) for each in (hidden, alibi, mask))
    return hidden, {"alibi": alibi, "attention_mask": mask}
