"""A real transformers model whose step is hundreds of small operations."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import gpuwatch
from gpuwatch.host.signature import AtLeast

if TYPE_CHECKING:
    import torch


@gpuwatch.workload(unit="tokens")
def gemma(
    worker: gpuwatch.Worker,
    batch: Annotated[int, AtLeast(1), "sequences in a step"] = 1,
    seq_len: Annotated[int, AtLeast(1), "tokens in a sequence"] = 6,
    layers: Annotated[int, AtLeast(1), "decoder layers"] = 8,
    hidden_size: Annotated[int, AtLeast(1), "width of the model"] = 2048,
    intermediate_size: Annotated[int, AtLeast(1), "width of each MLP"] = 16,
    heads: Annotated[int, AtLeast(1), "attention heads"] = 2,
    head_dim: Annotated[int, AtLeast(2), "width of a head; even"] = 16,
    vocab_size: Annotated[int, AtLeast(2), "tokens in the vocabulary"] = 16,
    dtype: Literal["float32", "float16", "bfloat16"] = "float32",
) -> Callable[[], torch.Tensor]:
    """A forward pass of a small Gemma with random weights. It needs no download."""
    if head_dim % 2:
        raise ValueError("head_dim must be even, since rotary embeddings pair its values.")
    import torch
    from transformers import GemmaConfig, GemmaForCausalLM

    def build_model() -> Any:
        config = GemmaConfig(
            vocab_size=vocab_size,
            hidden_size=hidden_size,
            intermediate_size=intermediate_size,
            num_hidden_layers=layers,
            num_attention_heads=heads,
            num_key_value_heads=heads,
            head_dim=head_dim,
        )
        # The same weights in every host, so that all workers do the same work.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            model = GemmaForCausalLM(config)
        return model.to(worker.device, getattr(torch, dtype)).eval()

    model = worker.shared(build_model)
    # Token 0 is padding: its embedding is zero, and so would the logits be.
    tokens = 1 + torch.arange(batch * seq_len, device=worker.device) % (vocab_size - 1)
    tokens = tokens.reshape(batch, seq_len)
    worker.items_per_step = batch * seq_len

    def step() -> torch.Tensor:
        with torch.inference_mode():
            logits: torch.Tensor = model(tokens, use_cache=False).logits
        return logits

    return step
