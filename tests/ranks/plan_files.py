"""Plans for a tiny GPT-2, with sizes that were counted on the real model."""

import json
from pathlib import Path

TINY = {"hidden_size": 32, "heads": 4, "vocab_size": 50}
SEQ_LEN = 8
EMBEDDING_BYTES, BLOCK_BYTES, HEAD_BYTES = 137_472, 50_816, 6_656


def write_plan(path, widths, *, gpus=2, batch=4, edit=lambda plan: None):
    blocks = [(f"block.{index}", BLOCK_BYTES) for index in range(len(widths) - 2)]
    layers = [("embedding", EMBEDDING_BYTES), *blocks, ("head", HEAD_BYTES)]

    def with_widths(widths, iteration_ms):
        planned = [
            {"layer": name, "gpus": width, "ms": 1, "amplification": 1, "param_bytes": size}
            for (name, size), width in zip(layers, widths, strict=True)
        ]
        return {"iteration_ms": iteration_ms, "gpu_ms": 20, "layers": planned}

    plan = {
        "format": 1, "gpus": gpus, "global_batch": batch, "seq_len": SEQ_LEN,
        "limit": 2, "bandwidth_gb_per_s": 266, "latency_us": 40,
        "plan": with_widths(widths, 12.5),
        "data_parallel": with_widths([gpus] * len(widths), 9.75),
    }  # fmt: skip
    edit(plan)
    Path(path).write_text(json.dumps(plan))
    return Path(path)
