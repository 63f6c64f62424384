"""torch.compile for threads: it all happens during set-up, while the other workers stand still."""

from __future__ import annotations

import functools
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, TypeVar, cast

import gpuwatch
from gpuwatch.host.compiles import keep_variants_in_order
from gpuwatch_workloads.support import cuda_graphs

Mode = Literal["off", "default", "reduce-overhead"]
Compile = Annotated[Mode, "torch.compile; on CUDA, reduce-overhead also replays a CUDA graph"]
Stage = Callable[[], Any]

_Function = TypeVar("_Function", bound=Callable[..., Any])
# torch's limit of 8 counts every device and shape, and past it a function silently runs eagerly.
_MAX_VARIANTS = 256
_MAX_CAUSE = 300
_CXX = {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++")


def compiled(function: _Function, mode: Mode) -> _Function:
    """Give the function its model as an argument, so that one compilation serves every worker."""
    return function if mode == "off" else cast(_Function, _compile(function))


def require_compiler(device: str, mode: Mode) -> None:
    """Refuse before a model is loaded for nothing."""
    if mode == "off":
        return
    # Triton builds its launchers in C.
    language, variable, usual = (
        ("C", "CC", ("gcc", "clang")) if device.startswith("cuda") else ("C++", "CXX", (_CXX,))
    )
    names = (os.environ[variable],) if variable in os.environ else usual
    if not any(map(shutil.which, names)):
        raise gpuwatch.UsageError(
            f"compile={mode} needs a {language} compiler, and '{names[0]}' was not found. "
            f"Install {usual[0]} or name another in {variable}, or use -p compile=off."
        )


def warmed(worker: gpuwatch.Worker, mode: Mode, stages: Sequence[Stage]) -> Sequence[Stage]:
    """The parts of a step, in order, with nothing left to compile or capture."""
    if mode == "off":
        return stages
    import torch

    # Every worker does this. After the first it is quick, unless it is on another device.
    with worker._hooks.compiling(), torch._dynamo.config.patch(recompile_limit=_MAX_VARIANTS):
        try:
            for stage in stages:
                stage()
        except torch._dynamo.exc.TorchDynamoException as error:
            raise gpuwatch.UsageError(_why_not_compiled(error)) from None
        if mode == "reduce-overhead" and worker.device.startswith("cuda"):
            return cuda_graphs.captured(worker.device, stages)
    return stages


@functools.cache
def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    import torch

    keep_variants_in_order()
    # Never torch's own reduce-overhead: see cuda_graphs.
    return torch.compile(function)


def _why_not_compiled(error: Exception) -> str:
    text = str(error).strip()
    if "Python.h" in text:
        return (
            "torch.compile needs Python's headers, and Python.h was not found. "
            "Install them (python3-dev on Debian), or use -p compile=off."
        )
    lines = text.splitlines() or [type(error).__name__]
    cause = next((line for line in lines if "error: " in line), lines[0])
    return f"torch.compile failed ({cause.strip()[-_MAX_CAUSE:]}). Use -p compile=off."
