"""A saved plan, checked against the GPT-2 that is to run it. No torch."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from gpuwatch.errors import UsageError
from gpuwatch.figures import counted
from gpuwatch.records.plans import Plan, SavedPlan, load_plan
from gpuwatch_workloads.support.gpt2_sizes import POSITIONS, Sizes
from gpuwatch_workloads.support.rank_rules import require_whole_heads

_PROFILE_GPT2 = "Make the plan from the profile that gpuwatch layers gpt2 --csv FILE writes."


@dataclass(frozen=True)
class Job:
    gpus: int
    batch: int
    seq_len: int
    widths: tuple[int, ...]  # the ranks of the embedding, of each block, and of the head
    predicted_ms: float
    sizes: Sizes

    def why_not(self, ranks: int) -> str | None:
        return None if ranks == self.gpus else f"the plan is for {counted(self.gpus, 'rank')}"

    def rows(self, rank: int, width: int) -> range:
        """The samples that a rank has in a layer.

        Dealt like cards, so a change of width moves only what the plan's cost allows for.
        """
        return range(rank, self.batch, width) if rank < width else range(0)

    def needed_bytes(self, rank: int) -> int:
        """Weights, their gradients and a copy to send, and activations."""
        sizes = self.sizes
        first, *blocks, last = (
            -(-self.batch // width) * self.seq_len if rank < width else 0 for width in self.widths
        )
        total = sum(3 * sizes.block + sizes.block_activations(each) for each in blocks if each)
        return total + (4 * sizes.embedding if first or last else 0) + sizes.head_activations(last)


def read_job(
    plan: str | Path,
    data_parallel: bool,
    seq_len: int | None,
    hidden_size: int,
    heads: int,
    vocab_size: int,
    dtype: str,
) -> Job:
    require_whole_heads(hidden_size, heads)
    saved = load_plan(os.path.expanduser(plan))  # noqa: PTH111 - Path's raises on an unknown user
    chosen = saved.data_parallel if data_parallel else saved.plan
    _require_gpt2_layers(chosen)
    if (saved.world_size or 1) > 1:
        raise UsageError(
            f"The plan's layers were timed split across {saved.world_size} ranks, and burst runs "
            "them whole. Make the plan with --world-size 1."
        )
    length = _length(saved, seq_len)
    sizes = Sizes(len(chosen.layers) - 2, hidden_size, vocab_size, max(POSITIONS, length), dtype)
    # A profile's model has positions for the longest of its lengths, which the plan does not name.
    profiled = (chosen.layers[0].param_bytes - sizes.tied_matrix) // sizes.row
    sizes = replace(sizes, positions=max(sizes.positions, profiled))
    _require_same_sizes(chosen, sizes)
    widths = tuple(layer.gpus for layer in chosen.layers)
    return Job(saved.gpus, saved.global_batch, length, widths, chosen.iteration_ms, sizes)


def _length(saved: SavedPlan, asked: int | None) -> int:
    length = saved.seq_len or asked
    if length is None:
        raise UsageError("The plan gives no length. Add -p seq_len=N, as the profile was made.")
    if asked not in (None, length):
        raise UsageError(f"The plan is for a seq_len of {length}, not {asked}. Leave seq_len out.")
    if length < 2:
        raise UsageError("A sequence of 1 token has nothing to predict. Plan a longer seq_len.")
    return length


def _require_gpt2_layers(plan: Plan) -> None:
    blocks = (f"block.{index}" for index in range(max(1, len(plan.layers) - 2)))
    found = [f"'{layer.layer}'" for layer in plan.layers] + ["nothing"]
    for name, expected in zip(found, ["embedding", *blocks, "head"], strict=False):
        if name != f"'{expected}'":
            raise UsageError(f"The plan has {name} where GPT-2 has '{expected}'. {_PROFILE_GPT2}")


def _require_same_sizes(plan: Plan, sizes: Sizes) -> None:
    own = [sizes.embedding, *[sizes.block] * sizes.layers, sizes.head]
    for layer, expected in zip(plan.layers, own, strict=True):
        if layer.param_bytes != expected:
            raise UsageError(
                f"The plan is for another model: its {layer.layer} has {layer.param_bytes:,} bytes "
                f"of parameters, and this GPT-2's has {expected:,}. Give burst the hidden_size, "
                "heads, vocab_size and dtype that gpuwatch layers gpt2 was given."
            )
