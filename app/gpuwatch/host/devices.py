"""Which device a worker gets."""

from __future__ import annotations

import os
import sys
from types import ModuleType

from gpuwatch.errors import UsageError, nearest

AUTO = "auto"
_FAMILIAR_KINDS = ("auto", "cpu", "cuda", "mps", "xpu")


def loaded_torch() -> ModuleType | None:
    """torch, if the workload has imported it and that import is over."""
    torch = sys.modules.get("torch")
    return None if getattr(getattr(torch, "__spec__", None), "_initializing", False) else torch


def import_torch(needed_for: str) -> ModuleType:
    try:
        import torch
    except ModuleNotFoundError:
        raise UsageError(f"{needed_for} needs PyTorch. Install it for {sys.executable}.") from None
    return torch


class Placement:
    """A worker's device. `auto` is settled only if the workload asks, as that takes torch."""

    def __init__(self, asked: str) -> None:
        self.asked = asked
        self.device: str | None = None if asked == AUTO else asked

    def resolve(self) -> str:
        if self.device is None:
            try:
                import torch
            except ModuleNotFoundError:
                self.device = "cpu"
            else:
                on_cuda = torch.cuda.is_available()
                self.device = f"cuda:{torch.cuda.current_device()}" if on_cuda else "cpu"
        return self.device


def why_no_cuda() -> str | None:
    """Why torch cannot use a GPU; None if it can, or if the workload has no use for torch."""
    torch = loaded_torch()
    if torch is None or torch.cuda.is_available():
        return None
    if not torch.backends.cuda.is_built():
        return f"PyTorch {torch.__version__} was built without CUDA"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        return f"PyTorch finds no GPU with CUDA_VISIBLE_DEVICES={visible!r}"
    return "PyTorch finds no GPU or no working driver"


def require_device(device: str) -> None:
    """Refuse a device that this interpreter cannot use."""
    if device in (AUTO, "cpu"):
        return
    import torch

    kind, _, index = device.partition(":")
    try:
        backend = torch.get_device_module(torch.device(device))
    except RuntimeError:
        hint = nearest(kind, _FAMILIAR_KINDS, "usual devices")
        raise UsageError(f"PyTorch knows no device '{device}'. {hint}") from None
    if not backend.is_available():
        cause = why_no_cuda() if kind == "cuda" else f"PyTorch finds no {kind} device"
        raise UsageError(
            f"Cannot use --device {device}: {cause}. Use --device cpu, or a machine and a "
            f"PyTorch build that have {kind.upper()}."
        )
    count = backend.device_count()
    if int(index or 0) >= count:
        raise UsageError(
            f"Cannot use --device {device}: PyTorch sees {count}. "
            f"Choose {kind}:0{f' to {kind}:{count - 1}' if count > 1 else ''}."
        )
