"""What `reduce-overhead` does on CUDA, in a way that suits threads.

torch's own mode keeps its graphs in thread-local state, which older versions set up only for the
thread that imports it, so that any other asserts. 2.13 mends that, but still
captures during a later call, which here would be a step, beside running siblings.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import gpuwatch

_WARM_UP_RUNS = 2
_MAX_CAUSE = 200


def captured(device: str, stages: Sequence[Callable[[], Any]]) -> list[Callable[[], Any]]:
    """A replay of each stage. They share memory, so they must run in this order.

    The host's other workers must stand still meanwhile.
    """
    import torch

    cuda: Any = torch.cuda
    stream, pool = cuda.Stream(device), cuda.graph_pool_handle()
    stream.wait_stream(cuda.current_stream(device))
    # cuBLAS and autograd set themselves up for a stream on first use, which a capture forbids.
    with cuda.stream(stream):
        for stage in [*stages] * _WARM_UP_RUNS:
            stage()
    replays: list[Callable[[], Any]] = []
    try:
        for stage in stages:
            graph = cuda.CUDAGraph()
            with cuda.graph(graph, pool=pool, stream=stream, capture_error_mode="thread_local"):
                result = stage()
            replays.append(_Replay(graph, result, stage))
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        # Ending a broken capture fails too, and says less.
        cause = str(error.__context__ or error).strip().partition("\n")[0][:_MAX_CAUSE]
        raise gpuwatch.UsageError(
            f"The step cannot be captured as a CUDA graph ({cause}): it may read a value back "
            "from the card, or another thread may have waited for the card. Use -p compile=default."
        ) from None
    return replays


@dataclass(frozen=True)
class _Replay:
    graph: Any
    result: Any
    # A graph has only addresses. Without the stage, its inputs, caches and weights would be freed.
    stage: Callable[[], Any]

    def __call__(self) -> Any:
        self.graph.replay()
        return self.result
