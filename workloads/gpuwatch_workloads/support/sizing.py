"""How much memory a model takes, and room for it. The working memory is an estimate."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import gpuwatch
from gpuwatch_workloads.support.memory import require_room, room_for

ITEM_BYTES = {"float32": 4, "float16": 2, "bfloat16": 2}
# Values alive at once for each token in one layer, as multiples of its two widths.
_HIDDEN_COPIES = 8
_INTERMEDIATE_COPIES = 4
# The loss keeps float32 logits, their softmax and both gradients.
_TRAINED_LOGIT_BYTES = 16


def inference_bytes(config: Any, dtype: str, *, tokens: int, scored: int, cached: int) -> int:
    """For a pass over `tokens`, with logits for `scored` of them and a cache of `cached`."""
    heads = getattr(config, "num_attention_heads", 1)
    head_dim = getattr(config, "head_dim", None) or _hidden(config) // heads
    cache_width = 2 * (getattr(config, "num_key_value_heads", None) or heads) * head_dim
    values = tokens * _layer_values(config) + scored * config.vocab_size
    return int(values + cached * _layers(config) * cache_width) * ITEM_BYTES[dtype]


def training_bytes(config: Any, dtype: str, *, tokens: int) -> int:
    """What the forward pass keeps for the backward one."""
    kept = 2 * _layers(config) * _layer_values(config) * ITEM_BYTES[dtype]
    return int(tokens * (kept + config.vocab_size * _TRAINED_LOGIT_BYTES))


@contextlib.contextmanager
def room_to_build(
    worker: gpuwatch.Worker, on_cpu_bytes: int, needed_bytes: int, what: str, remedy: str
) -> Iterator[None]:
    """For what is made on the CPU and then moved to the worker's device."""
    if worker.device == "cpu":
        needed_bytes = max(needed_bytes, on_cpu_bytes)
    with room_for(worker, needed_bytes, what, remedy):
        require_room("cpu", on_cpu_bytes, what, remedy)
        yield


def room_to_work(
    worker: gpuwatch.Worker, kept_bytes: int, passing_bytes: int, what: str, remedy: str
) -> contextlib.AbstractContextManager[None]:
    """For one worker's own memory. `passing_bytes` are held only during a step."""
    # Workers that are not stepping yet have left theirs free. A card has no swap to fear.
    count = worker.index + 1 if worker.device == "cpu" else 1
    what = f"{what}, with {count} workers stepping," if count > 1 and passing_bytes else what
    return room_for(worker, kept_bytes + count * passing_bytes, what, remedy)


def _hidden(config: Any) -> int:
    return getattr(config, "hidden_size", 0)


def _layers(config: Any) -> int:
    return getattr(config, "num_hidden_layers", 1)


def _layer_values(config: Any) -> int:
    intermediate = getattr(config, "intermediate_size", None)
    if not isinstance(intermediate, int):  # unnamed, or one for each layer
        intermediate = 4 * _hidden(config)
    return _HIDDEN_COPIES * _hidden(config) + _INTERMEDIATE_COPIES * intermediate
