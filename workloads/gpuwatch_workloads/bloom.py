"""One BLOOM block, split across ranks: which tensor-parallel plan is fastest?"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

import gpuwatch
from gpuwatch.host.hooks import allows_ranks
from gpuwatch.host.signature import AtLeast
from gpuwatch_workloads.support.rank_rules import require_allowed, require_whole_heads
from gpuwatch_workloads.support.sharding import read_sharding

if TYPE_CHECKING:
    import torch

_HIDDEN_SIZE, _HEADS = 1024, 16


def model_config(*, hidden_size: int = _HIDDEN_SIZE, heads: int = _HEADS, **_: Any) -> Any:
    """The transformers config for the workload's parameters."""
    require_whole_heads(hidden_size, heads)
    from transformers import BloomConfig

    # The block has no use for a vocabulary, and BLOOM's would make a profile's head take gigabytes.
    return BloomConfig(hidden_size=hidden_size, n_head=heads, n_layer=1, vocab_size=4096)


def _why_not(params: Mapping[str, Any], ranks: int) -> str | None:
    require_whole_heads(params["hidden_size"], params["heads"])
    return read_sharding(params["plan"]).why_not(params["hidden_size"], params["heads"], ranks)


@gpuwatch.workload(unit="tokens")
@allows_ranks(_why_not)
def bloom(
    worker: gpuwatch.Worker,
    plan: Annotated[
        Literal["auto", "paired", "megatron"] | str,
        "how ranks split the block; any other name is a TOML file of rules",
    ] = "auto",
    backward: Annotated[bool, "also find the input's gradient, from the output's norm"] = False,
    batch: Annotated[int, AtLeast(1), "sequences in a step"] = 1,
    seq_len: Annotated[int, AtLeast(1), "tokens in a sequence"] = 64,
    hidden_size: Annotated[int, AtLeast(1), "width of the block; BLOOM's is 14336"] = _HIDDEN_SIZE,
    heads: Annotated[int, AtLeast(1), "attention heads; BLOOM has 112"] = _HEADS,
    dtype: Annotated[
        Literal["float32", "float16", "bfloat16"], "of weights and activations; BLOOM's is bfloat16"
    ] = "float32",
) -> Callable[[], tuple[torch.Tensor, torch.Tensor | None]]:
    """One BLOOM block with frozen weights, split across ranks by a tensor-parallel plan."""
    params = {"plan": plan, "hidden_size": hidden_size, "heads": heads}
    require_allowed(_why_not(params, worker.world_size))
    import torch

    from gpuwatch_workloads.support import bloom_block, ranks

    sharding = read_sharding(plan)
    config = model_config(hidden_size=hidden_size, heads=heads)
    kind = getattr(torch, dtype)
    what, remedy = "This BLOOM block", "Lower hidden_size, batch or seq_len, or use a 16-bit dtype."
    working = bloom_block.activation_bytes(config, batch, seq_len, kind, backward=backward)

    def build_block() -> Any:
        needed = working + bloom_block.weight_bytes(config, sharding, worker.world_size, kind)
        with ranks.room_for_all(worker, needed, what, remedy):
            return bloom_block.build(config, sharding, worker, kind)

    block = build_block() if ranks.has_peers(worker) else worker.shared(build_block)
    hidden, arguments = bloom_block.inputs(block, batch, seq_len, worker)
    worker.items_per_step = batch * seq_len

    def forward_alone() -> tuple[torch.Tensor, None]:
        # DTensor does not work in inference mode.
        with torch.no_grad():
            return block(hidden, **arguments)[0], None

    def with_backward() -> tuple[torch.Tensor, torch.Tensor]:
        with worker.phase("forward"):
            output = block(hidden.requires_grad_(), **arguments)[0]
        with worker.phase("backward"):
            (gradient,) = torch.autograd.grad(output.norm(), hidden)
        return output.detach(), gradient

    return with_backward if backward else forward_alone
