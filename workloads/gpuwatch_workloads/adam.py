"""The optimizer step that offloading moves to the CPU."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import gpuwatch
from gpuwatch.host.signature import AtLeast
from gpuwatch_workloads.support.sizing import room_to_work

if TYPE_CHECKING:
    import torch

# Llama-7B
_OUTER_SHAPES = [(32000, 4096)] * 2 + [(4096,)]
_LAYER_SHAPES = [(4096, 4096)] * 4 + [(11008, 4096)] * 2 + [(4096, 11008)] + [(4096,)] * 2
_VALUE_BYTES = 4
_COPIES = 4  # the values, their gradients and two moments


@gpuwatch.workload(unit="values")
def adam(
    worker: gpuwatch.Worker,
    layers: Annotated[int, AtLeast(1), "decoder layers; Llama-7B has 32"] = 1,
    world_size: Annotated[int, AtLeast(1), "ranks that share the model; a worker is one"] = 8,
    impl: Annotated[Literal["loop", "foreach", "fused"], "torch's implementation"] = "fused",
) -> Callable[[], list[torch.Tensor]]:
    """An Adam step over one rank's shard of Llama-7B: the plain loop, foreach or fused."""
    import torch

    with room_to_work(
        worker,
        *needed_bytes(layers, world_size, impl),
        f"A worker of adam with layers={layers} and world_size={world_size}",
        "Lower layers, raise world_size, or run fewer workers.",
    ):
        generator = torch.Generator().manual_seed(0)
        shard = []
        for size in shard_sizes(layers, world_size):
            values = torch.randn(size, generator=generator).to(worker.device)
            # Ordinary values: tiny gradients square to subnormal numbers, which slow a CPU down.
            values.grad = torch.randn(size, generator=generator).to(worker.device)
            shard.append(values)
        optimizer = torch.optim.Adam(
            shard, lr=1e-2, foreach=impl == "foreach", fused=impl == "fused"
        )
        optimizer.step()  # allocates the moments
    worker.items_per_step = sum(each.numel() for each in shard)

    def step() -> list[torch.Tensor]:
        optimizer.step()
        return shard

    return step


def shard_sizes(layers: int, world_size: int) -> list[int]:
    """The values that a rank keeps of each tensor."""
    return _chunks(_OUTER_SHAPES, world_size) + layers * _chunks(_LAYER_SHAPES, world_size)


def needed_bytes(layers: int, world_size: int, impl: str) -> tuple[int, int]:
    """What a worker keeps, and what it holds only during a step."""
    outer = _chunks(_OUTER_SHAPES, world_size)
    values = sum(outer) + layers * sum(_chunks(_LAYER_SHAPES, world_size))
    # Square roots of the second moment: the loop holds a few tensors' worth, foreach all of them.
    scratch = {"loop": 3 * max(outer), "foreach": values, "fused": 0}[impl]
    return _VALUE_BYTES * _COPIES * values, _VALUE_BYTES * scratch


def _chunks(shapes: Sequence[tuple[int, ...]], world_size: int) -> list[int]:
    """Rows are padded to a multiple of `world_size`, and dealt out evenly."""
    return [-(-rows // world_size) * math.prod(rest) for rows, *rest in shapes]
