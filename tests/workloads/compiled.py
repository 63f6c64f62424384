"""A user's own compiled step, which knows nothing of gpuwatch."""

import time
from pathlib import Path

import torch


def slow_backend(graph, _):
    with Path("compilations").open("a") as file:
        file.write("+")
    time.sleep(0.5)
    return graph.forward


@torch.compile(backend=slow_backend)
def double(values):
    return (values * 2).relu()


def step():
    assert double(torch.ones(4)).sum() == 8
    time.sleep(0.01)
