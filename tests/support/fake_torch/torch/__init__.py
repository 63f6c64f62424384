"""As much of torch as a host touches, with a CUDA whose work completes late.

A process uses it when the folder above is on PYTHONPATH. FAKE_CUDA holds its settings as JSON:
`uuids` (the cards, in CUDA's order), `serial` (a card runs one kernel at a time, whatever the
stream) and `log` (a file that gets a JSON line for each call). The only kernel is
`torch.cuda._sleep`, at one cycle a nanosecond.
"""

import threading
from types import SimpleNamespace

from torch import cuda

__version__ = "0+fake"
uint8 = "uint8"
backends = SimpleNamespace(cuda=SimpleNamespace(is_built=lambda: True))
OutOfMemoryError = cuda.OutOfMemoryError


class _Settings(threading.local):
    grad = True
    threads = 1
    default_device = "cpu"


_settings = _Settings()


class device:
    def __init__(self, name):
        self.type, _, index = str(name).partition(":")
        self.index = int(index) if index else None
        if self.type not in ("cpu", "cuda"):
            raise RuntimeError(f"Expected one of cpu, cuda device type: {name}")

    def __str__(self):
        return self.type if self.index is None else f"{self.type}:{self.index}"


def _with_index(name):
    return device(f"cuda:{cuda.current_device()}" if str(name) == "cuda" else name)


def empty(size, *, dtype=uint8, device=None):
    """Takes `size` bytes for good."""
    place = _with_index(device or _settings.default_device)
    if place.type == "cuda":
        cuda._allocate(place.index, size)
    return SimpleNamespace(device=place)


def get_device_module(place):
    return {"cuda": cuda}[place.type]


def get_default_device():
    return _with_index(_settings.default_device)


def set_default_device(place):
    _settings.default_device = str(place)


def is_grad_enabled():
    return _settings.grad


def set_grad_enabled(on):
    _settings.grad = on


def get_num_threads():
    return _settings.threads


def set_num_threads(count):
    _settings.threads = count
