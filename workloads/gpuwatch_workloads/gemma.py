"""A real transformers model whose step is hundreds of small operations."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Annotated, Any, Literal

import gpuwatch
from gpuwatch.host.signature import AtLeast
from gpuwatch_workloads.support import compiling, kv_cache, passes, sizing

_STATIC_SLOTS = 64
_SMALLER = "Lower layers, hidden_size, batch or seq_len, or run fewer workers."


@gpuwatch.workload(unit="tokens")
def gemma(
    worker: gpuwatch.Worker,
    batch: Annotated[int, AtLeast(1), "sequences in a pass"] = 1,
    seq_len: Annotated[int, AtLeast(1), "tokens in a sequence"] = 6,
    layers: Annotated[int, AtLeast(1), "decoder layers"] = 8,
    hidden_size: Annotated[int, AtLeast(1), "width of the model"] = 2048,
    intermediate_size: Annotated[int, AtLeast(1), "width of each MLP"] = 16,
    heads: Annotated[int, AtLeast(1), "attention heads"] = 2,
    head_dim: Annotated[int, AtLeast(2), "width of a head; even"] = 16,
    vocab_size: Annotated[int, AtLeast(2), "tokens in the vocabulary"] = 16,
    dtype: Annotated[Literal["float32", "float16", "bfloat16"], "of the weights"] = "float32",
    cache: Annotated[
        Literal["none", "dynamic", "static"], "key-value cache, emptied before each pass"
    ] = "none",
    compile: compiling.Compile = "off",
    streams: Annotated[int, AtLeast(1), "passes in a step, on CUDA each on its own stream"] = 1,
    nvtx: Annotated[bool, "on CUDA, mark each pass with an NVTX range"] = True,
) -> Callable[[], Any]:
    """A forward pass of a small Gemma with random weights. It needs no download."""
    config = model_config(
        layers=layers,
        hidden_size=hidden_size,
        intermediate_size=intermediate_size,
        heads=heads,
        head_dim=head_dim,
        vocab_size=vocab_size,
    )
    import torch

    device = worker.device
    compiling.require_compiler(device, compile)
    count = batch * seq_len
    slots = {"none": 0, "dynamic": seq_len, "static": max(_STATIC_SLOTS, seq_len)}[cache]
    working_bytes = streams * sizing.inference_bytes(
        config, dtype, tokens=count, scored=count, cached=batch * slots
    )
    model = worker.shared(lambda: _build_model(worker, config, dtype, working_bytes))
    forward = compiling.compiled(_logits, compile)

    def one_pass(empty_cache: Callable[[], dict[str, object]]) -> torch.Tensor:
        with torch.inference_mode():
            logits: torch.Tensor = forward(model, tokens, empty_cache())
        return logits

    with sizing.room_to_work(worker, 0, working_bytes, "This Gemma", _SMALLER):
        # Token 0 is padding: its embedding is zero, and so would the logits be.
        tokens = (1 + torch.arange(count, device=device) % (vocab_size - 1)).reshape(batch, seq_len)
        caches = [kv_cache.empty_caches(model, cache, tokens, slots) for _ in range(streams)]

    def marked(label: str, run: passes.Pass) -> passes.Pass:
        return passes.labelled(device, f"worker {worker.index} {label}", run) if nvtx else run

    runs: list[passes.Pass] = [functools.partial(one_pass, each) for each in caches]
    step = runs[0]
    if streams > 1:
        step = passes.side_by_side(device, [marked(f"pass {n}", run) for n, run in enumerate(runs)])
    (step,) = compiling.warmed(worker, compile, [step])
    worker.items_per_step = streams * count
    return marked("step", step)


def model_config(
    *,
    layers: int,
    hidden_size: int,
    intermediate_size: int,
    heads: int,
    head_dim: int,
    vocab_size: int,
    **_: object,
) -> Any:
    """The transformers config for the workload's parameters."""
    if head_dim % 2:
        raise gpuwatch.UsageError("head_dim must be even, since rotary embeddings pair its values.")
    from transformers import GemmaConfig

    return GemmaConfig(
        vocab_size=vocab_size,
        hidden_size=hidden_size,
        intermediate_size=intermediate_size,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=heads,
        head_dim=head_dim,
    )


def _build_model(worker: gpuwatch.Worker, config: Any, dtype: str, working_bytes: int) -> Any:
    import torch
    from transformers import GemmaForCausalLM

    attention = 4 * config.num_attention_heads * config.head_dim
    layer = attention + 3 * config.intermediate_size + 2
    values = config.hidden_size * (config.num_hidden_layers * layer + config.vocab_size + 1)
    needed_bytes = values * sizing.ITEM_BYTES[dtype] + working_bytes
    with sizing.room_to_build(worker, 4 * values, needed_bytes, "This Gemma", _SMALLER):
        # The same weights in every host, so that all workers do the same work.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            model = GemmaForCausalLM(config)
        return model.to(worker.device, getattr(torch, dtype)).eval()


def _logits(model: Any, tokens: Any, cache: dict[str, object]) -> Any:
    return model(tokens, **cache).logits
