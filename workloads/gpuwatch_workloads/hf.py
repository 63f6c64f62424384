"""Any model that transformers can load, from the Hub or from a folder."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Annotated, Any, Literal

import gpuwatch
from gpuwatch.host.signature import AtLeast
from gpuwatch_workloads.support import compiling, hf_tasks, hub, kv_cache, pretrained, sizing
from gpuwatch_workloads.support.hf_job import Job
from gpuwatch_workloads.support.memory import require_room

_SMALLER = "Use a smaller model, dtype, batch or seq_len, or run fewer workers."


@gpuwatch.workload(unit="tokens")
def hf(
    worker: gpuwatch.Worker,
    model: Annotated[
        str | None, "a Hub name or a folder; without one, a 6-layer GPT-2 with random weights"
    ] = None,
    task: Annotated[
        Literal["forward", "generate", "train"], "generate and train need a causal model"
    ] = "forward",
    batch: Annotated[int, AtLeast(1), "sequences or images in a step"] = 1,
    seq_len: Annotated[int, AtLeast(1), "tokens in a sequence or a prompt"] = 32,
    new_tokens: Annotated[int, AtLeast(1), "tokens that generate adds to each prompt"] = 16,
    image_size: Annotated[
        int | None, AtLeast(1), "pixels on an image's side; without it, the config's or 224"
    ] = None,
    dtype: Annotated[Literal["float32", "float16", "bfloat16"], "of the weights"] = "float32",
    cache: Annotated[
        Literal["auto", "none", "dynamic", "static"],
        "key-value cache; auto is dynamic for generate, and otherwise none",
    ] = "auto",
    compile: compiling.Compile = "off",
    weights: Annotated[
        Literal["pretrained", "random"], "random downloads only the config"
    ] = "pretrained",
    trust_remote_code: Annotated[bool, "run the Python code that comes with the model"] = False,
) -> Callable[[], Any]:
    """A model from the Hugging Face Hub or a folder: a forward pass, generation or training."""
    compiling.require_compiler(worker.device, compile)
    if cache == "auto":
        cache = "dynamic" if task == "generate" else "none"
    blueprint = pretrained.blueprint(model, trust_remote_code)
    job = Job(blueprint, task, batch, seq_len, new_tokens, image_size, dtype, cache)
    what = f"{blueprint.name} with task={task}"
    network = worker.shared(lambda: _load(worker, job, what, random=weights == "random"))
    with sizing.room_to_work(worker, job.kept_bytes, job.passing_bytes, what, _SMALLER):
        if task == "train":
            # A copy, since loading changes torch's default dtype under the running workers.
            require_room("cpu", job.weight_bytes, what, _SMALLER)
            network = copy.deepcopy(network).to(worker.device).train()
        stages = _tried_stages(worker, job, network, compile)
    worker.items_per_step = job.items
    if job.takes_images:
        worker._hooks.count_in("images")

    def step() -> Any:
        for name, stage in stages.items():
            with worker.phase(name):
                result = stage()
        return result

    return stages["forward"] if task == "forward" else step


def model_config(*, model: str | None = None, trust_remote_code: bool = False, **_: object) -> Any:
    """The transformers config for the workload's parameters. No weights are downloaded."""
    return pretrained.load_config(model, trust_remote_code)


def _load(worker: gpuwatch.Worker, job: Job, what: str, *, random: bool) -> Any:
    import torch

    # The original that training copies has no business on the card.
    device = "cpu" if job.task == "train" else worker.device
    # Before the download, which may be gigabytes.
    beside_bytes = job.weight_bytes if device == worker.device else 0
    require_room(worker.device, job.kept_bytes + job.passing_bytes + beside_bytes, what, _SMALLER)
    if job.model.source is not None and not random:
        hub.fetch_weights(job.model.source, worker._hooks.note)
    with sizing.room_to_build(worker, job.weight_bytes, job.weight_bytes, what, _SMALLER):
        return job.model.build(random=random, dtype=getattr(torch, job.dtype)).to(device).eval()


def _tried_stages(
    worker: gpuwatch.Worker, job: Job, model: Any, mode: compiling.Mode
) -> dict[str, compiling.Stage]:
    """They have run once, so the worker holds its memory and the model takes these inputs."""
    inputs = job.inputs(worker.device)
    tokens = inputs.get("input_ids")
    with pretrained.explained(
        f"{job.model.name} fails on these {'images' if job.takes_images else 'tokens'}",
        "Try another size, cache or dtype, or write a workload of your own for it.",
    ):
        empty_cache = kv_cache.empty_caches(model, job.cache, tokens, job.positions)
        if job.task == "train":
            stages = hf_tasks.train(model, tokens, empty_cache, mode)
        elif job.task == "generate":
            stages = hf_tasks.generate(model, tokens, job.new_tokens, empty_cache, mode)
        else:
            stages = hf_tasks.forward(model, inputs, empty_cache, mode)
        if mode == "off":
            for stage in stages.values():
                stage()
        return dict(zip(stages, compiling.warmed(worker, mode, [*stages.values()]), strict=True))
