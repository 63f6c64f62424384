"""Workloads for the fake torch, whose kernels take a known time."""

import time

import torch

import gpuwatch

KERNEL_NS = 20_000_000


def _kernel(device="cuda"):
    torch.empty(1, device=device)
    with torch.cuda.device(device):
        torch.cuda._sleep(KERNEL_NS)


@gpuwatch.workload
def kernel(worker, ms: int = 20, own_streams: int = 0):
    worker.shared(lambda: torch.empty(1024, device=worker.device))
    for _ in range(own_streams):
        torch.cuda.Stream()
    if worker.device == "cpu":
        return idle
    return lambda: torch.cuda._sleep(ms * 1_000_000)


@gpuwatch.workload
def slow_upload(worker):
    torch.empty(1, device=worker.device)
    torch.cuda._sleep(10 * KERNEL_NS)
    uploading = torch.cuda.current_stream()

    def step():
        assert uploading.query(), "the step began before the set-up's work was over"
        _kernel()

    return step


@gpuwatch.workload
def phased(worker):
    torch.empty(1, device=worker.device)

    def step():
        time.sleep(0.005)
        for name, ms in (("short", 10), ("long", 40), ("short", 10)):
            with worker.phase(name):
                torch.cuda._sleep(ms * 1_000_000)

    return step


@gpuwatch.workload
def second_is_greedy(worker):
    size = 1 << 40 if worker.index == 1 else 1

    def step():
        torch.empty(size, device=worker.device)
        _kernel()

    return step


def idle():
    time.sleep(0.005)


def plain():
    _kernel()


def plain_on_card_0():
    _kernel("cuda:0")


def plain_on_card_1():
    _kernel("cuda:1")


def plain_on_both_cards():
    torch.empty(1, device="cuda:0")
    _kernel("cuda:1")
