"""Records a few of one worker's steps with torch.profiler."""

from __future__ import annotations

import contextlib
import cProfile
import importlib
import json
import os
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gpuwatch.errors import UsageError
from gpuwatch.host.devices import import_torch
from gpuwatch.host.ring import anonymous_file
from gpuwatch.host.tracing_events import Event, dearest_operators, own_events
from gpuwatch.host.tracing_tracks import with_side_tracks

_RECORDED_STEPS = 5
_MAX_PYTHON_CALLS = 400_000  # some 120 MB of JSON
_FALSE_ALARM = b"ERROR: External init callback must run in same thread"
_one_at_a_time = threading.Lock()  # the profiler is global
_thread = threading.local()


def load_profiler() -> Any:
    """Thousands of turns at the GIL the first time, so hold any siblings meanwhile."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or each start and stop is in the log
    torch = import_torch("A trace")
    with contextlib.suppress(ImportError):
        importlib.import_module("torch._inductor.config")  # the profiler would, as it starts
    return torch


def capture_trace(run_step: Callable[[], object], path: str, on_cuda: bool) -> list[dict[str, Any]]:
    """Wait one step, warm up one and record five, in the calling thread. Gives the top ten."""
    torch = load_profiler()
    if torch.autograd._profiler_enabled():
        raise UsageError("The workload runs a profiler of its own. Turn that off to take a trace.")
    with _one_at_a_time:
        calls = _python_calls(run_step)
        with_stack = calls * _RECORDED_STEPS <= _MAX_PYTHON_CALLS
        if not with_stack:
            print(f"A step makes {calls:,} Python calls, so the trace leaves out the stacks.")
        try:
            _thread.is_traced = True
            profiler = _record(torch, run_step, on_cuda=on_cuda, with_stack=with_stack)
        finally:
            _thread.is_traced = False
        try:
            trace = _exported(profiler)
            events = own_events(trace["traceEvents"])
            _add_flops(events, profiler)
            trace |= {"traceEvents": with_side_tracks(events), "traceName": Path(path).name}
            Path(path).write_text(json.dumps(trace, separators=(",", ":")), encoding="ascii")
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise UsageError(
                f"Cannot write the trace to {path}: {cause}. Check that there is room in that "
                f"folder and in {tempfile.gettempdir()}."
            ) from None
    return dearest_operators(events, _RECORDED_STEPS, on_cuda=on_cuda)


def stay_out_of_traces() -> None:
    """For a worker between steps. torch records every thread's stack, which slows them all."""
    hook = sys.getprofile()
    if hook and type(hook).__name__ == "TraceContext" and not getattr(_thread, "is_traced", False):
        sys.setprofile(None)


def _python_calls(run_step: Callable[[], object]) -> int:
    counter = cProfile.Profile()
    try:
        counter.enable()
    except ValueError:  # another tool has the hook
        run_step()
        return 0
    try:
        run_step()
    finally:
        counter.disable()
    return sum(entry.callcount for entry in counter.getstats())


def _record(torch: Any, run_step: Callable[[], object], *, on_cuda: bool, with_stack: bool) -> Any:
    kinds = torch.profiler.ProfilerActivity
    warnings.filterwarnings("ignore", ".*Profiler clears events")
    with torch.profiler.profile(
        activities=[kinds.CPU, kinds.CUDA] if on_cuda else [kinds.CPU],
        schedule=torch.profiler.schedule(wait=1, warmup=1, active=_RECORDED_STEPS, repeat=1),
        record_shapes=True,
        profile_memory=True,
        with_stack=with_stack,
        with_flops=True,
    ) as profiler:
        with _without_false_alarm():
            profiler.step()  # the step to wait has run already
        for _ in range(1 + _RECORDED_STEPS):
            run_step()
            profiler.step()
    return profiler


@contextlib.contextmanager
def _without_false_alarm() -> Iterator[None]:
    """Printed when the profiler first starts in a thread that did not import torch."""
    with (
        os.fdopen(anonymous_file("gpuwatch-stderr"), "w+b") as caught,
        os.fdopen(os.dup(2), "wb") as real,
    ):
        try:
            os.dup2(caught.fileno(), 2)
            yield
        finally:
            os.dup2(real.fileno(), 2)
            caught.seek(0)
            real.writelines(line for line in caught if not line.startswith(_FALSE_ALARM))


def _exported(profiler: Any) -> Any:
    with tempfile.TemporaryDirectory(prefix="gpuwatch-") as folder:
        file = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(file))
        return json.loads(file.read_text(encoding="utf-8", errors="replace"), strict=False)


def _add_flops(events: list[Event], profiler: Any) -> None:
    """torch counts them, but leaves them out of its file."""
    recorded = profiler.profiler.kineto_results.events()
    flops = {each.correlation_id(): each.flops() for each in recorded if each.flops()}
    for event in events:
        if event.get("cat") == "cpu_op" and (count := flops.get(event["args"].get("External id"))):
            event["args"]["flops"] = count
