"""Splits a skeleton across the ranks as Megatron-LM does: by heads, MLP width and vocabulary.

The shards are plain tensors. DTensor's styles take neither GPT-2's Conv1D nor, in one AdamW step
on CUDA, a mix of split and whole parameters, and their dispatch would be timed as the layer's.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import distributed, nn
from torch.nn import functional

from gpuwatch.errors import UsageError
from gpuwatch_workloads.layers import collectives
from gpuwatch_workloads.layers.skeleton import Skeleton

# In transformers' words, since the other families bring a plan of their own.
_BY_OUTPUT, _BY_INPUT = "colwise", "rowwise"
_GATHERED, _SCATTERED = "colwise_gather_output", "rowwise_split_input"
_WHOLE = "replicated_with_grad_allreduce"  # a head's norm, whose tiny sum is left out
_PLANS = {
    "gpt2": {
        "attn.c_attn": _BY_OUTPUT, "attn.c_proj": _BY_INPUT,
        "mlp.c_fc": _BY_OUTPUT, "mlp.c_proj": _BY_INPUT,
    },
    "bloom": {
        "self_attention.query_key_value": _BY_OUTPUT, "self_attention.dense": _BY_INPUT,
        "mlp.dense_h_to_4h": _BY_OUTPUT, "mlp.dense_4h_to_h": _BY_INPUT,
    },
    "opt": {
        "self_attn.q_proj": _BY_OUTPUT, "self_attn.k_proj": _BY_OUTPUT,
        "self_attn.v_proj": _BY_OUTPUT, "self_attn.out_proj": _BY_INPUT,
        "fc1": _BY_OUTPUT, "fc2": _BY_INPUT,
    },
}  # fmt: skip
# Their attention keeps a count of its heads, or their width, where the others ask its matrices.
_HEAD_COUNTS = {
    "gpt2": ("attn", "split_size"),
    "bloom": ("self_attention", "num_heads"),
    "opt": ("self_attn", "num_heads"),
}


def split(skeleton: Skeleton) -> None:
    """Shrink the large matrices to this rank's share, and add the collectives."""
    ranks, config = distributed.get_world_size(), skeleton.config
    plan = _plan(config)
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    if heads % ranks:
        kind = "heads" if heads == config.num_attention_heads else "key-value heads"
        raise UsageError(
            f"{ranks} ranks cannot share the model's {kind}, of which it has {heads}. "
            "Give a --world-size that divides that."
        )
    for block in skeleton.blocks:
        modules = dict(block.named_modules())
        styles = {name: style for name, style in plan.items() if name in modules}
        for name, style in styles.items():
            if style != _WHOLE:
                _split_linear(modules[name], style, ranks)
        # Once for all the projections of an attention or an MLP, as they share their input.
        # Never for the block itself, whose input also feeds the residual.
        firsts = (name for name, style in styles.items() if style == _BY_OUTPUT)
        for entrance in {name.rpartition(".")[0] or name for name in firsts}:
            modules[entrance].register_forward_pre_hook(_entering, with_kwargs=True)
        if config.model_type in _HEAD_COUNTS:
            attention, count = _HEAD_COUNTS[config.model_type]
            setattr(modules[attention], count, getattr(modules[attention], count) // ranks)
    _split_vocabulary(skeleton, ranks)


def _plan(config: Any) -> dict[str, str]:
    own = getattr(config, "base_model_tp_plan", None) or {}
    plan = {name.partition(".*.")[2]: style for name, style in own.items() if ".*." in name}
    plan = _PLANS.get(config.model_type, plan)
    if not plan or set(plan.values()) - {_BY_OUTPUT, _BY_INPUT, _GATHERED, _SCATTERED, _WHOLE}:
        raise UsageError(
            f"gpuwatch has no tensor-parallel plan for '{config.model_type}' models. "
            "Use --world-size 1."
        )
    return plan


def _split_linear(linear: Any, style: str, ranks: int) -> None:
    by_output = style in (_BY_OUTPUT, _GATHERED)
    transposed = not isinstance(linear, nn.Linear)  # GPT-2's Conv1D
    dimension = int(by_output == transposed)
    if (size := linear.weight.shape[dimension]) % ranks:
        raise UsageError(
            f"{ranks} ranks cannot share a matrix that is {size} wide. "
            "Give a --world-size that divides that."
        )
    _shrink(linear, "weight", dimension, size // ranks)
    if by_output:
        _shrink(linear, "bias", 0, size // ranks)

    def forward(hidden: torch.Tensor) -> torch.Tensor:
        weight = linear.weight.T if transposed else linear.weight
        if style == _BY_OUTPUT:
            return functional.linear(hidden, weight, linear.bias)
        if style == _GATHERED:
            own = functional.linear(collectives.shared(hidden), weight, linear.bias)
            return collectives.gathered(own)
        if style == _SCATTERED:
            hidden = collectives.own_share(collectives.shared(hidden))
        total = collectives.summed(functional.linear(hidden, weight))
        return total if linear.bias is None else total + linear.bias

    linear.forward = forward


def _shrink(module: nn.Module, name: str, dimension: int, size: int) -> None:
    if (whole := getattr(module, name)) is not None:
        setattr(module, name, nn.Parameter(whole.narrow(dimension, 0, size).contiguous()))


def _entering(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (alibi := kwargs.get("alibi")) is not None:  # one row for each sequence and head
        by_head = alibi.unflatten(0, (len(args[0]), -1))
        kwargs = {**kwargs, "alibi": collectives.own_share(by_head, 1).flatten(0, 1)}
    if args:
        return (collectives.shared(args[0]), *args[1:]), kwargs
    return args, {**kwargs, "hidden_states": collectives.shared(kwargs["hidden_states"])}


def _split_vocabulary(skeleton: Skeleton, ranks: int) -> None:
    table, output = skeleton.table, skeleton.output
    words = output.out_features
    rows = -(-table.num_embeddings // ranks)  # the last rank's share is padded
    _shrink(table, "weight", 0, rows)
    for name in ("weight", "bias"):
        _shrink(output, name, 0, -(-words // ranks))
    if skeleton.tied:
        output.weight = table.weight
    table.padding_idx = None
    table.forward = partial(_look_up, table.forward, rows)
    project = output.forward
    output.forward = lambda hidden: collectives.gathered(project(collectives.shared(hidden)), words)


def _look_up(forward: Any, rows: int, tokens: torch.Tensor) -> torch.Tensor:
    elsewhere = tokens // rows != distributed.get_rank()
    return collectives.summed(forward(tokens % rows).masked_fill(elsewhere[..., None], 0))
