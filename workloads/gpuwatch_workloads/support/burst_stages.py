"""One rank's part in a burst-parallel step. A layer of width g runs on ranks 0 to g - 1."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed

import gpuwatch
from gpuwatch_workloads.support import gpt2_model
from gpuwatch_workloads.support.burst_job import Job
from gpuwatch_workloads.support.burst_moves import Move

Layer = Callable[[Tensor], Tensor]


class Stages:
    """A stage is a run of layers with one width. This keeps only the layers of its own rank."""

    def __init__(self, model: Any, job: Job, worker: gpuwatch.Worker) -> None:
        self._worker = worker
        widths, rank = job.widths, worker.rank
        # Every rank must take part in making each group, in the same order.
        self._groups = {
            width: distributed.new_group(list(range(width))) for width in sorted({*widths} - {1})
        }
        self._held = _place_parameters(model, widths, worker)
        layers = zip(_layers(model, job, worker), widths, strict=True)
        runs = [(width, list(run)) for width, run in itertools.groupby(layers, lambda x: x[1])]
        self._stages = [[layer for layer, _ in run if rank < width] for width, run in runs]
        changes = list(itertools.pairwise(width for width, _ in runs))
        self._moves_in = [None, *(self._move(job, before, after) for before, after in changes)]
        self._moves_back = [None, *(self._move(job, after, before) for before, after in changes)]
        shape = (0, job.seq_len, job.sizes.hidden_size)
        self._no_rows = torch.empty(shape, dtype=model.dtype, device=worker.device)
        self._tokens = _tokens(model, job, widths[0], worker)

    def _move(self, job: Job, before: int, after: int) -> Move | None:
        wider = max(before, after)
        involved = self._worker.rank < wider
        return Move(job, self._worker, before, after, self._groups[wider]) if involved else None

    def step(self) -> Tensor | None:
        """Gives this rank's share of the loss, or None if it has no part in the head."""
        passes = self._forward()
        self._backward(passes)
        self._sync()
        return passes[-1][1].detach() if self._stages[-1] else None

    def _forward(self) -> list[tuple[Tensor, Tensor]]:
        """The input and output of each stage."""
        passes: list[tuple[Tensor, Tensor]] = []
        values = self._tokens
        for layers, move in zip(self._stages, self._moves_in, strict=True):
            if move:
                with self._worker.phase("transfer"):
                    values = move(values.detach()).requires_grad_()
            given = values
            with self._worker.phase("forward"):
                for layer in layers:
                    values = layer(values)
            values = values if layers else self._no_rows
            passes.append((given, values))
        return passes

    def _backward(self, passes: list[tuple[Tensor, Tensor]]) -> None:
        for parameter in itertools.chain.from_iterable(each for _, each in self._held):
            parameter.grad = None
        gradient: Tensor | None = None
        stages = zip(self._stages, self._moves_back, passes, strict=True)
        for layers, move, (given, output) in reversed(list(stages)):
            if layers:
                with self._worker.phase("backward"):
                    torch.autograd.backward(output, gradient)
            if move:
                with self._worker.phase("transfer"):
                    gradient = move(self._no_rows if given.grad is None else given.grad)

    def _sync(self) -> None:
        """One sum for each layer, after the backward pass, as the plan costs it."""
        for width, parameters in self._held:
            if width == 1:
                continue
            with self._worker.phase("sync"):
                flat = torch.cat([each.grad.flatten() for each in parameters])
                distributed.all_reduce(flat, group=self._groups[width])
                sums = torch.split(flat, [each.numel() for each in parameters])
                for parameter, summed in zip(parameters, sums, strict=True):
                    parameter.grad = summed.view_as(parameter)


def _place_parameters(
    model: Any, widths: tuple[int, ...], worker: gpuwatch.Worker
) -> list[tuple[int, list[Any]]]:
    """Move this rank's layers to its device. Gives the width and the parameters of each."""
    body = model.transformer
    modules = [[body.wpe], *([block] for block in body.h), [body.ln_f]]
    # The head's matrix is the embedding's. The wider of the two sums both gradients at once.
    modules[0 if widths[0] >= widths[-1] else -1].append(body.wte)
    return [
        (width, [each for part in parts for each in part.to(worker.device).parameters()])
        for width, parts in zip(widths, modules, strict=True)
        if worker.rank < width
    ]


def _layers(model: Any, job: Job, worker: gpuwatch.Worker) -> list[Layer]:
    body, loss_of = model.transformer, model.loss_function
    words, places, norm = body.wte, body.wpe, body.ln_f
    positions = torch.arange(job.seq_len, device=worker.device)
    labels = _tokens(model, job, job.widths[-1], worker)

    def embedding(tokens: Tensor) -> Tensor:
        hidden: Tensor = words(tokens) + places(positions)
        return hidden

    def head(hidden: Tensor) -> Tensor:
        logits = torch.nn.functional.linear(norm(hidden), words.weight)
        mean: Tensor = loss_of(logits, labels, vocab_size=job.sizes.vocab_size)
        return mean * (len(labels) / job.batch)  # the ranks' shares add up to the batch's mean

    return [embedding, *body.h, head]


def _tokens(model: Any, job: Job, width: int, worker: gpuwatch.Worker) -> Tensor:
    rows = job.rows(worker.rank, width)
    if not rows:
        return torch.empty(0)
    return next(gpt2_model.batches(model.config, rows, job.seq_len, worker.device))
