"""Workloads for the tests on a card."""

import os
from pathlib import Path

import torch

import gpuwatch
from gpuwatch_workloads.gemma import gemma

# `_sleep` spins in one thread of the card, so many fit side by side. This is 20 to 40 ms.
CYCLES = 40_000_000


def plain():
    torch.empty(1, device="cuda")
    torch.cuda._sleep(CYCLES)


@gpuwatch.workload
def spin(worker, hold_mib: int = 1):
    held = torch.empty(hold_mib << 20, dtype=torch.uint8, device=worker.device)
    Path(f"host-{os.getpid()}").touch()

    def step():
        with worker.phase("spin"):
            torch.cuda._sleep(CYCLES)
        return held

    return step


@gpuwatch.workload
def self_timed(worker):
    """Writes what its own events measured, a step late, so that it never waits itself."""
    torch.empty(1, device=worker.device)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times_ms, recorded = [], False

    def step():
        nonlocal recorded
        if recorded:
            times_ms.append(start.elapsed_time(end))
        start.record()
        with worker.phase("spin"):
            torch.cuda._sleep(CYCLES)
        end.record()
        recorded = True

    yield step
    Path("events-ms.txt").write_text(" ".join(map(str, times_ms)))


@gpuwatch.workload
def graphed(worker):
    torch.empty(1, device=worker.device)
    torch.cuda._sleep(1)  # loads the kernel ahead of the capture
    graph = torch.cuda.CUDAGraph()
    # In the default mode, a sibling's wait for its own stream would break the capture.
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        torch.cuda._sleep(CYCLES)
    return graph.replay


@gpuwatch.workload
def second_is_greedy(worker):
    too_much = 2 * torch.cuda.get_device_properties(worker.device).total_memory
    size = too_much if worker.index == 1 else 1

    def step():
        torch.empty(size, dtype=torch.uint8, device=worker.device)
        torch.cuda._sleep(CYCLES)

    return step


@gpuwatch.workload
def checked_gemma(worker):
    """Fails on any logits that differ from the CPU's."""
    expected = worker.shared(lambda: gemma(gpuwatch.Worker())())
    forward = gemma(worker)
    Path(f"allocated-{worker.index}").write_text(str(torch.cuda.memory_allocated()))

    def step():
        logits = forward()
        assert str(logits.device) == worker.device
        torch.testing.assert_close(logits.cpu(), expected, atol=0.02, rtol=0.02)

    return step
