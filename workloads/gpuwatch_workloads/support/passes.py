"""Several passes in one step, each on a CUDA stream of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

Pass = Callable[[], Any]


def labelled(device: str, label: str, run: Pass) -> Pass:
    """Inside an NVTX range, which Nsight Systems shows."""
    if not device.startswith("cuda"):
        return run
    import torch

    nvtx: Any = torch.cuda.nvtx

    def in_range() -> Any:
        nvtx.range_push(label)
        try:
            return run()
        finally:
            nvtx.range_pop()

    return in_range


def side_by_side(device: str, passes: Sequence[Pass]) -> Pass:
    """Gives a list of their results. Without CUDA they run one after another."""
    if not device.startswith("cuda"):
        return lambda: [run() for run in passes]
    import torch

    cuda: Any = torch.cuda
    streams = [cuda.Stream(device) for _ in passes]

    def fork_and_join() -> list[Any]:
        # Looked up now, since the worker gets its stream after set-up.
        own, results = cuda.current_stream(device), []
        for stream in streams:
            stream.wait_stream(own)
        for stream, run in zip(streams, passes, strict=True):
            with cuda.stream(stream):
                results.append(run())
        for stream in streams:
            own.wait_stream(stream)
        return results

    return fork_and_join
