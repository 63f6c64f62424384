"""What `hf` can do with a model. Each task is its stages in order, by phase name."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from gpuwatch_workloads.support.compiling import Mode, Stage, compiled

EmptyCache = Callable[[], dict[str, object]]

_LEARNING_RATE = 1e-5


def forward(
    model: Any, inputs: dict[str, Any], empty_cache: EmptyCache, mode: Mode
) -> dict[str, Stage]:
    import torch

    run = compiled(_first_output, mode)

    @torch.inference_mode()
    def whole() -> Any:
        return run(model, inputs | empty_cache())

    return {"forward": whole}


def generate(
    model: Any, prompt: Any, new_tokens: int, empty_cache: EmptyCache, mode: Mode
) -> dict[str, Stage]:
    """Greedy decoding that gives the new tokens.

    Not `model.generate`: that stops at an end-of-text token, keeps its static cache on the model
    that threads share, and compiles when it sees fit.
    """
    import torch

    run = compiled(_next_token, mode)
    accepted = inspect.signature(model.forward).parameters
    last_only = {"logits_to_keep": 1} if "logits_to_keep" in accepted else {}
    made: list[Any] = []
    arguments: dict[str, object] = {}

    @torch.inference_mode()
    def first_token() -> None:
        arguments.update(empty_cache() | last_only)
        made[:] = [run(model, prompt, arguments)]

    @torch.inference_mode()
    def later_tokens() -> Any:
        for _ in range(new_tokens - 1):
            unseen = made[-1] if arguments.get("use_cache") else torch.cat([prompt, *made], dim=1)
            made.append(run(model, unseen, arguments))
        return torch.cat(made, dim=1)

    return {"first_token": first_token, "later_tokens": later_tokens}


def train(model: Any, tokens: Any, no_cache: EmptyCache, mode: Mode) -> dict[str, Stage]:
    """A step of AdamW that gives the loss. The model must be the worker's own."""
    import torch

    run = compiled(_loss, mode)
    capturable = mode == "reduce-overhead" and tokens.is_cuda
    optimizer = torch.optim.AdamW(model.parameters(), lr=_LEARNING_RATE, capturable=capturable)
    vocab_size = model.config.get_text_config().vocab_size
    loss: Any = None

    @torch.enable_grad()
    def compute_loss() -> None:
        nonlocal loss
        optimizer.zero_grad()
        loss = run(model, tokens, no_cache())

    def backward() -> None:
        nonlocal loss
        loss.backward()
        loss = loss.detach()

    def update() -> Any:
        optimizer.step()
        # A batch learnt by heart would give gradients so tiny that the CPU slows down on them.
        tokens.add_(1).remainder_(vocab_size)
        return loss

    return {"forward": compute_loss, "backward": backward, "optimizer": update}


def _first_output(model: Any, arguments: dict[str, Any]) -> Any:
    return model(**arguments)[0]


def _next_token(model: Any, tokens: Any, arguments: dict[str, object]) -> Any:
    return model(input_ids=tokens, **arguments).logits[:, -1:].argmax(-1)


def _loss(model: Any, tokens: Any, arguments: dict[str, object]) -> Any:
    return model(input_ids=tokens, labels=tokens, **arguments).loss
