"""The collectives of tensor parallelism, with their gradients."""

from __future__ import annotations

from typing import Any

import torch
from torch import distributed


def own_share(tensor: torch.Tensor, dimension: int = -1) -> torch.Tensor:
    return tensor.chunk(distributed.get_world_size(), dimension)[distributed.get_rank()]


def shared(tensor: torch.Tensor) -> torch.Tensor:
    """An input that all ranks use: its gradient is the sum of theirs."""
    return _Shared.apply(tensor)  # type: ignore[no-any-return,no-untyped-call]


def summed(tensor: torch.Tensor) -> torch.Tensor:
    return _Summed.apply(tensor)  # type: ignore[no-any-return,no-untyped-call]


def gathered(tensor: torch.Tensor, width: int | None = None) -> torch.Tensor:
    """The ranks' shares side by side, without any padding beyond `width`."""
    whole: torch.Tensor = _Gathered.apply(tensor)  # type: ignore[no-untyped-call]
    return whole if width in (None, whole.shape[-1]) else whole[..., :width].contiguous()


def _sum_over_ranks(tensor: torch.Tensor) -> torch.Tensor:
    total = tensor.clone(memory_format=torch.contiguous_format)
    distributed.all_reduce(total)
    return total


class _Shared(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, tensor: torch.Tensor) -> torch.Tensor:
        return tensor

    @staticmethod
    def backward(_: Any, *gradients: torch.Tensor) -> torch.Tensor:
        return _sum_over_ranks(gradients[0])


class _Summed(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, tensor: torch.Tensor) -> torch.Tensor:
        return _sum_over_ranks(tensor)

    @staticmethod
    def backward(_: Any, *gradients: torch.Tensor) -> torch.Tensor:
        return gradients[0]


class _Gathered(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, tensor: torch.Tensor) -> torch.Tensor:
        shares = [tensor.new_empty(tensor.shape) for _ in range(distributed.get_world_size())]
        distributed.all_gather(shares, tensor.contiguous())
        return torch.cat(shares, -1)

    @staticmethod
    def backward(_: Any, *gradients: torch.Tensor) -> torch.Tensor:
        return own_share(gradients[0])
