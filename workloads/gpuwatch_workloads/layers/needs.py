"""How much memory a cell will take, erring on the high side."""

from __future__ import annotations

from collections.abc import Iterable

import torch

from gpuwatch.records.layers import EMBEDDING, HEAD, WHOLE, Size
from gpuwatch_workloads.layers.skeleton import Part, Skeleton, bytes_of

_FLOAT = 4  # norms, softmax and the loss work in float32, whatever the dtype


def working_bytes(skeleton: Skeleton, part: Part, size: Size, op: str) -> int:
    """For any op but the optimizer's, on top of the weights."""
    training = op in ("forward", "backward")
    tokens = size.batch * size.seq_len
    needed = 6 * tokens * skeleton.width * _FLOAT
    if part.name not in (EMBEDDING, HEAD):
        blocks = skeleton.blocks if part.block is None else [part.block]
        each = [_activations(skeleton, block, size, training) for block in blocks]
        caches = 2 * tokens * skeleton.width * skeleton.dtype.itemsize * len(blocks)
        needed += sum(each) if training else max(each) + caches
    if part.name in (HEAD, WHOLE):
        last_only = not training and "logits_to_keep" in skeleton.accepted
        copies = (4 if training else 1) + 2 * (size.world_size > 1)
        needed += copies * (size.batch if last_only else tokens) * skeleton.vocab_size * _FLOAT
    return needed + bytes_of(part.parameters()) * (op == "backward")


def optimizer_bytes(updated: Iterable[torch.Tensor], with_moments: Iterable[torch.Tensor]) -> int:
    """Gradients, the moments that are not there yet, and AdamW's temporaries."""
    sizes = {each: bytes_of([each]) for each in updated}
    new = bytes_of(sizes.keys() - set(with_moments))
    at_once = any(each.is_cuda for each in sizes)  # elsewhere it takes one tensor after another
    total = sum(sizes.values())
    return total + 2 * new + (total if at_once else 3 * max(sizes.values(), default=0))


def _activations(skeleton: Skeleton, block: torch.nn.Module, size: Size, training: bool) -> int:
    config = skeleton.config
    experts = getattr(config, "num_experts_per_tok", None) or 1
    matrices = [each.shape for each in block.parameters() if each.dim() > 1]
    features = sum(sum(shape[-2:]) * (experts if len(shape) > 2 else 1) for shape in matrices)
    values = (3 if training else 2) * size.seq_len * features
    # torch's fused attention holds no scores, but on the CPU it cannot drop any out.
    drops_out = any(getattr(config, name, 0) for name in ("attention_dropout", "attn_pdrop"))
    if config._attn_implementation != "sdpa" or (training and drops_out):
        values += 6 * config.num_attention_heads // size.world_size * size.seq_len**2
    return int(values * size.batch * _FLOAT)
