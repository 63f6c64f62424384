"""Key-value caches. Each belongs to one worker: threads that share one get wrong outputs."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import gpuwatch

# transformers renamed the argument after 5.17, and a model ignores a name that it does not know.
_ARGUMENT_NAMES = ("cache", "past_key_values", "cache_params")


def empty_caches(model: Any, kind: str, tokens: Any, slots: int) -> Callable[[], dict[str, object]]:
    """A function that gives the model's keyword arguments for an empty cache of that kind."""
    import torch
    from transformers import DynamicCache, StaticCache

    accepted = inspect.signature(model.forward).parameters
    if kind == "none":
        return lambda: {"use_cache": False} if "use_cache" in accepted else {}
    name = next((name for name in _ARGUMENT_NAMES if name in accepted), None)
    if name is None:
        raise gpuwatch.UsageError(f"{type(model).__name__} takes no cache. Use -p cache=none.")
    if kind == "dynamic":
        return lambda: {"use_cache": True, name: DynamicCache(config=model.config)}

    cache = StaticCache(config=model.config, max_cache_len=slots)
    arguments = {"use_cache": True, name: cache}
    # It allocates on first use, which would make a compiled model's second call compile again.
    with torch.inference_mode():
        model(input_ids=tokens[:, :1], **arguments)

    def emptied() -> dict[str, object]:
        cache.reset()
        return arguments

    return emptied
