"""Work that is all in one kernel, with the GIL released."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal

import gpuwatch
from gpuwatch.host.signature import AtLeast
from gpuwatch_workloads.support import sizing
from gpuwatch_workloads.support.memory import room_for

if TYPE_CHECKING:
    import torch


@gpuwatch.workload(unit="FLOP")
def matmul(
    worker: gpuwatch.Worker,
    size: Annotated[int, AtLeast(1), "128 is launch-bound on a GPU; 4096 fills it"] = 512,
    dtype: Annotated[Literal["float32", "float16", "bfloat16"], "of the matrices"] = "float32",
) -> Callable[[], torch.Tensor]:
    """A product of two square matrices, which releases the GIL while it runs."""
    import torch

    matrix_bytes = size * size * sizing.ITEM_BYTES[dtype]
    what, remedy = f"matmul with size={size}", "Lower size, or run fewer workers."

    def build_factors() -> torch.Tensor:
        # They are drawn in float32, so that every dtype and device gets the same ones.
        drawn_bytes = 2 * size * size * 4 + (0 if dtype == "float32" else 2 * matrix_bytes)
        with sizing.room_to_build(worker, drawn_bytes, 3 * matrix_bytes, what, remedy):
            values = torch.randn(2, size, size, generator=torch.Generator().manual_seed(0))
            return values.to(worker.device, getattr(torch, dtype))

    left, right = worker.shared(build_factors)
    with room_for(worker, matrix_bytes, f"A worker of {what}", remedy):
        product = torch.zeros_like(left)
    worker.items_per_step = 2 * size**3

    def step() -> torch.Tensor:
        return torch.matmul(left, right, out=product)

    return step
