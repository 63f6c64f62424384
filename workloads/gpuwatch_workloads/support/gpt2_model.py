"""Builds GPT-2 and its data, the same in every host."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from transformers import GPT2LMHeadModel

import gpuwatch
from gpuwatch_workloads.support import ranks


def build(config: Any, dtype: str) -> Any:
    """On the CPU, since a rank may need only part of it on its device."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = GPT2LMHeadModel(config)
    model.loss_type = "ForCausalLM"  # the default, which transformers warns of unless it is named
    return model.to(getattr(torch, dtype)).train()


def place(model: Any, worker: gpuwatch.Worker, parallel: str) -> Any:
    """The model on the worker's device, with gradients averaged over the ranks."""
    if ranks.has_peers(worker) and parallel == "fsdp":
        from torch.distributed.fsdp import fully_shard

        mesh = ranks.mesh_of(worker)
        for block in model.transformer.h:
            fully_shard(block, mesh=mesh)
        return fully_shard(model, mesh=mesh)
    model.to(worker.device).tie_weights()  # some devices get new parameters, and so lose the tie
    if not ranks.has_peers(worker):
        return model
    return torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)


def adam_for(model: Any) -> torch.optim.Optimizer:
    """With gradients and moments allocated, so that the next worker sees what memory is left."""
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    optimizer.step()  # without gradients it changes no weight
    for state in optimizer.state.values():
        state["step"].zero_()
    return optimizer


def batches(config: Any, rows: range, seq_len: int, device: str) -> Iterator[torch.Tensor]:
    """Those rows of one global batch after another.

    A model soon learns a single batch by heart, and its tiny gradients then slow a CPU down.
    """
    drawn = [
        torch.randint(config.vocab_size, (2, seq_len), generator=torch.Generator().manual_seed(row))
        for row in rows
    ]
    tokens, strides = (each.to(device) for each in torch.stack(drawn, dim=1))
    while True:
        yield tokens
        tokens = (tokens + strides) % config.vocab_size
