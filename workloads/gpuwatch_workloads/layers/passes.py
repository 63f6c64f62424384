"""Runs one layer alone. The model's own code calls it, with stand-ins for the other layers.

So a block gets the masks, positions and cache that its family gives it, whatever they are.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Generator
from typing import Any

import torch
from transformers import DynamicCache

from gpuwatch.records.layers import EMBEDDING, HEAD, WHOLE, Size
from gpuwatch_workloads.layers.clock import Clock
from gpuwatch_workloads.layers.skeleton import Part, Skeleton, bytes_of, replaced

Timed = tuple[str, float, int]  # the op, its milliseconds, and the output's bytes per sample
_GRADIENT_SCALE = 1e-3


class _Reached(BaseException):
    """Ends the model's pass at the layer's end. No `except Exception` in a model can catch it."""


class Passes:
    """Each generator gives its ops in order, and may be left after any of them."""

    def __init__(self, skeleton: Skeleton, optimizer: type[torch.optim.Adam]) -> None:
        self.skeleton, self._optimizer = skeleton, optimizer
        self._clock = Clock(skeleton.device)
        # One set of moments, whether a weight is updated with its layer or with the whole model.
        self.moments: defaultdict[torch.Tensor, Any] = defaultdict(dict)

    def infer(self, part: Part, size: Size) -> Generator[Timed, None, None]:
        skeleton = self.skeleton
        skeleton.model.eval()
        cache = {skeleton.cache_argument: DynamicCache(config=skeleton.model.config)}
        # The position is the prompt's last, since a model's table may end there.
        position = torch.full((size.batch, 1), size.seq_len - 1, device=skeleton.device)
        for op, length, optional in (
            ("prefill", size.seq_len, {"logits_to_keep": 1}),
            ("decode", 1, {"position_ids": position}),
        ):
            extras = {name: each for name, each in optional.items() if name in skeleton.accepted}
            tokens = self._tokens(size.batch, length)
            with torch.no_grad():
                output, _ = self.run(part, tokens, use_cache=True, **cache, **extras)
            yield op, self._clock.read_ms(), bytes_of([output[0]])

    def train(self, part: Part, size: Size) -> Generator[Timed, None, None]:
        self.skeleton.model.train()
        tokens = self._tokens(size.batch, size.seq_len)
        try:
            output, loss = self.run(part, tokens, labels=tokens, use_cache=False)
            output_bytes = bytes_of([output[0]])
            yield "forward", self._clock.read_ms(), output_bytes
            gradient = None
            if loss is None:
                gradient = _GRADIENT_SCALE * torch.randn_like(output)
            else:
                output = loss  # lets go of the logits
            self._clock.start()
            torch.autograd.backward(output, gradient)
            self._clock.stop()
            del output, loss, gradient
            yield "backward", self._clock.read_ms(), output_bytes
            self._update(part)
            yield "optimizer", self._clock.read_ms(), output_bytes
        finally:
            for parameter in (*part.parameters(), *self.skeleton.glue.parameters()):
                parameter.grad = None

    def updated_with(self, part: Part) -> list[torch.nn.Parameter]:
        """A step updates a tied matrix once, so only the embedding is charged for that."""
        skeleton = self.skeleton
        tied = skeleton.output.weight if skeleton.tied and part.name == HEAD else None
        return [each for each in part.parameters() if each is not tied]

    def _update(self, part: Part) -> None:
        # The same work at any rate. These keep the weights as they are, and float16 finite.
        optimizer = self._optimizer([{"params": self.updated_with(part)}], lr=0, eps=1e-4)
        optimizer.state = self.moments
        self._clock.start()
        optimizer.step()
        optimizer.zero_grad()
        self._clock.stop()

    def _tokens(self, batch: int, length: int) -> torch.Tensor:
        skeleton = self.skeleton
        return torch.randint(1, skeleton.vocab_size, (batch, length), device=skeleton.device)

    def run(
        self, part: Part, tokens: torch.Tensor, **inputs: Any
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Time the part's forward pass. Gives its output, and the loss if it has one."""
        skeleton, clock = self.skeleton, self._clock
        outputs: list[torch.Tensor] = []

        def end_with(hidden_states: torch.Tensor, *_: Any, **__: Any) -> None:
            clock.stop()
            outputs.append(hidden_states)
            raise _Reached

        def begin_with(hidden_states: torch.Tensor) -> torch.Tensor:
            detached = hidden_states.detach().requires_grad_(torch.is_grad_enabled())
            clock.start()
            return detached

        def block_alone(hidden_states: torch.Tensor, *args: Any, **kwargs: Any) -> None:
            output = own_forward(begin_with(hidden_states), *args, **kwargs)
            end_with(output if isinstance(output, torch.Tensor) else output[0])

        def before_head(hidden_states: torch.Tensor, *_: Any, **__: Any) -> Any:
            return skeleton.as_from_block(begin_with(hidden_states))

        with contextlib.ExitStack() as stack, contextlib.suppress(_Reached):
            if part.name == EMBEDDING:
                stack.enter_context(replaced(skeleton.blocks[:1], end_with))
            elif part.name != WHOLE:
                cut = part.block or skeleton.blocks[-1]
                own_forward = cut.forward
                stack.enter_context(replaced([skeleton.table], skeleton.look_up_noise))
                stack.enter_context(replaced(skeleton.blocks, skeleton.pass_on))
                stack.enter_context(replaced([cut], block_alone if part.block else before_head))
            clock.start()  # and again where a block or the head begins
            result = skeleton.model(input_ids=tokens, **inputs)
            clock.stop()
            return result.logits, result.loss
        return outputs.pop(), None
