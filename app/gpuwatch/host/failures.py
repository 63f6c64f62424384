"""Puts a workload's exception into words."""

from __future__ import annotations

import importlib
import sys
import traceback
from pathlib import Path

from gpuwatch.errors import UsageError

_NOT_THE_WORKLOADS = (str(Path(__file__).parent), str(importlib.__file__), "<frozen")
_BROKEN_CAPTURE = (
    "A CUDA graph was captured while another thread used the card. "
    'Capture with capture_error_mode="thread_local", or use processes.'
)
_MAX_CAUSE = 500
_MAX_TRACE = 20_000


def refusal(error: BaseException) -> dict[str, object]:
    """The fields of a message that tells of an error."""
    usage = isinstance(error, UsageError)
    return {"cause": cause_of(error), "trace": trace_of(error), "usage": usage}


def cause_of(error: BaseException) -> str:
    """One line for the worker's row."""
    if isinstance(error, UsageError):
        return str(error)
    if isinstance(error, SystemExit):
        return f"The workload exited: sys.exit({error.code!r})"[:_MAX_CAUSE]
    if isinstance(error, ModuleNotFoundError) and error.name:
        return (
            f"ModuleNotFoundError: No module named '{error.name}'. "
            f"Install its package for {sys.executable}."
        )
    try:
        text = " ".join(str(error)[: 2 * _MAX_CAUSE].split())
    except Exception:
        text = ""
    name = type(error).__name__
    if isinstance(error, MemoryError) and not text:
        text = "out of memory"
    cause = (f"{name}: {text}" if text else name)[:_MAX_CAUSE]
    return f"{_BROKEN_CAPTURE} {cause}" if "stream is capturing" in text else cause


def trace_of(error: BaseException) -> str:
    """The traceback for the log, from the workload's first frame on."""
    if isinstance(error, UsageError):
        return ""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_NOT_THE_WORKLOADS):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))[-_MAX_TRACE:]
