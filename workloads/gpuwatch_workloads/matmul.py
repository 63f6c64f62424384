"""Work that is all in one kernel, with the GIL released."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal

import gpuwatch
from gpuwatch.host.signature import AtLeast

if TYPE_CHECKING:
    import torch


@gpuwatch.workload(unit="FLOP")
def matmul(
    worker: gpuwatch.Worker,
    size: Annotated[int, AtLeast(1), "128 is launch-bound on a GPU; 4096 fills it"] = 512,
    dtype: Literal["float32", "float16", "bfloat16"] = "float32",
) -> Callable[[], torch.Tensor]:
    """A product of two square matrices, which releases the GIL while it runs."""
    import torch

    def build_factors() -> torch.Tensor:
        values = torch.randn(2, size, size, generator=torch.Generator().manual_seed(0))
        return values.to(worker.device, getattr(torch, dtype))

    left, right = worker.shared(build_factors)
    product = torch.empty_like(left)
    worker.items_per_step = 2 * size**3

    def step() -> torch.Tensor:
        return torch.matmul(left, right, out=product)

    return step
