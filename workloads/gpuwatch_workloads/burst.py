"""Runs a burst-parallel plan, to set its measured time beside the predicted."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import gpuwatch
from gpuwatch.host.hooks import allows_ranks
from gpuwatch.host.signature import AtLeast
from gpuwatch_workloads import gpt2
from gpuwatch_workloads.support.burst_job import read_job

if TYPE_CHECKING:
    import torch


def _why_not(params: Mapping[str, Any], ranks: int) -> str | None:
    return read_job(**params).why_not(ranks)


@gpuwatch.workload(unit="tokens")
@allows_ranks(_why_not)
def burst(
    worker: gpuwatch.Worker,
    plan: Annotated[Path, "saved by gpuwatch plan -o, from a profile of gpt2"],
    data_parallel: Annotated[bool, "run the plan's baseline: every layer on all GPUs"] = False,
    seq_len: Annotated[int | None, AtLeast(2), "tokens in a sequence, if the plan lacks it"] = None,
    hidden_size: gpt2.HiddenSize = gpt2.HIDDEN_SIZE,
    heads: gpt2.Heads = gpt2.HEADS,
    vocab_size: gpt2.VocabSize = gpt2.VOCAB_SIZE,
    dtype: gpt2.Dtype = "float32",
) -> Callable[[], torch.Tensor | None]:
    """GPT-2's forward and backward by a saved plan, each layer on its own number of ranks."""
    job = read_job(plan, data_parallel, seq_len, hidden_size, heads, vocab_size, dtype)
    if why_not := job.why_not(worker.world_size):
        raise gpuwatch.UsageError(f"Cannot run this: {why_not}. Use --mode rank -w {job.gpus}.")
    from gpuwatch_workloads.support import gpt2_model, ranks
    from gpuwatch_workloads.support.burst_stages import Stages

    config = gpt2.model_config(
        seq_len=job.sizes.positions,
        layers=job.sizes.layers,
        hidden_size=hidden_size,
        heads=heads,
        vocab_size=vocab_size,
    )
    needed, staged = job.needed_bytes(worker.rank), job.sizes.as_built
    remedy = "Plan a smaller model, or a smaller --global-batch."
    with ranks.room_for_all(worker, needed, "This plan", remedy, staged_bytes=staged):
        stages = Stages(gpt2_model.build(config, dtype), job, worker)
    worker.items_per_step = job.batch * job.seq_len
    worker._hooks.predict(job.predicted_ms)
    return stages.step
