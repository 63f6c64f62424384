"""A training step of GPT-2, alone or data-parallel: does a fixed batch gain from more ranks?"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

import gpuwatch
from gpuwatch.figures import counted
from gpuwatch.host.hooks import allows_ranks
from gpuwatch.host.signature import AtLeast
from gpuwatch_workloads.support.gpt2_sizes import POSITIONS, Sizes
from gpuwatch_workloads.support.rank_rules import require_allowed, require_whole_heads

if TYPE_CHECKING:
    import torch

# `burst` takes the same sizes, so that a plan made from this model's profile fits it.
HiddenSize = Annotated[int, AtLeast(1), "width of the model; GPT-2's is 768"]
Heads = Annotated[int, AtLeast(1), "attention heads; they must divide hidden_size"]
VocabSize = Annotated[int, AtLeast(2), "tokens in the vocabulary; GPT-2 has 50257"]
Dtype = Annotated[Literal["float32", "bfloat16"], "of weights, gradients and activations"]
HIDDEN_SIZE, HEADS, VOCAB_SIZE = 256, 16, 4096


def model_config(
    *,
    seq_len: int = 1,
    layers: int = 2,
    hidden_size: int = HIDDEN_SIZE,
    heads: int = HEADS,
    vocab_size: int = VOCAB_SIZE,
    **_: Any,
) -> Any:
    """The transformers config for the workload's parameters."""
    require_whole_heads(hidden_size, heads)
    from transformers import GPT2Config

    return GPT2Config(
        vocab_size=vocab_size,
        n_positions=max(POSITIONS, seq_len),
        n_embd=hidden_size,
        n_layer=layers,
        n_head=heads,
        # With dropout, the gradients would depend on how a batch is dealt out.
        resid_pdrop=0.0,
        embd_pdrop=0.0,
        attn_pdrop=0.0,
        bos_token_id=None,
        eos_token_id=None,
        use_cache=False,
    )


def _why_not(params: Mapping[str, Any], ranks: int) -> str | None:
    require_whole_heads(params["hidden_size"], params["heads"])
    if params["scaling"] == "strong" and params["batch"] % ranks:
        return f"a batch of {params['batch']} does not divide among {counted(ranks, 'rank')}"
    return None


@gpuwatch.workload(unit="tokens")
@allows_ranks(_why_not)
def gpt2(
    worker: gpuwatch.Worker,
    batch: Annotated[int, AtLeast(1), "sequences in a step; see scaling"] = 8,
    seq_len: Annotated[int, AtLeast(2), "tokens in a sequence"] = 64,
    parallel: Annotated[
        Literal["ddp", "fsdp"], "in rank mode: each rank has all weights, or a shard of each"
    ] = "ddp",
    scaling: Annotated[
        Literal["strong", "weak"], "in rank mode: the ranks share the batch, or each has one"
    ] = "strong",
    layers: Annotated[int, AtLeast(1), "transformer blocks"] = 2,
    hidden_size: HiddenSize = HIDDEN_SIZE,
    heads: Heads = HEADS,
    vocab_size: VocabSize = VOCAB_SIZE,
    dtype: Dtype = "float32",
) -> Callable[[], torch.Tensor]:
    """A training step of a small GPT-2: forward, backward and Adam. DDP or FSDP2 on ranks."""
    params = {"hidden_size": hidden_size, "heads": heads, "batch": batch, "scaling": scaling}
    require_allowed(_why_not(params, worker.world_size))
    import torch

    from gpuwatch_workloads.support import gpt2_model, ranks

    config = model_config(
        seq_len=seq_len, layers=layers, hidden_size=hidden_size, heads=heads, vocab_size=vocab_size
    )
    own_batch = batch if scaling == "weak" else batch // worker.world_size
    sizes = Sizes(layers, hidden_size, vocab_size, config.n_positions, dtype)
    needed = sizes.training(own_batch * seq_len, worker.world_size if parallel == "fsdp" else 1)
    what, remedy = "Training this GPT-2", "Lower batch, seq_len, layers, hidden_size or vocab_size."
    with ranks.room_for_all(worker, needed, what, remedy, staged_bytes=sizes.as_built):
        model = gpt2_model.place(gpt2_model.build(config, dtype), worker, parallel)
        optimizer = gpt2_model.adam_for(model)
    rows = range(worker.rank * own_batch, (worker.rank + 1) * own_batch)
    batches = gpt2_model.batches(config, rows, seq_len, worker.device)
    worker.items_per_step = worker.world_size * own_batch * seq_len

    def step() -> torch.Tensor:
        with worker.phase("forward"):
            optimizer.zero_grad()
            tokens = next(batches)
            loss: torch.Tensor = model(tokens, labels=tokens).loss
        with worker.phase("backward"):
            torch.autograd.backward(loss)
        with worker.phase("optimizer"):
            optimizer.step()
        return loss.detach()

    return step
