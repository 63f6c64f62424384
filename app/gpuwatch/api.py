"""`gpuwatch.sweep`: the command, for scripts and notebooks."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gpuwatch.engine.options import parse_counts
from gpuwatch.engine.request import DEFAULT_REPEATS, SweepPlan, read_request
from gpuwatch.errors import UsageError
from gpuwatch.host.reaper import MARK_VARIABLE
from gpuwatch.records.results import Result
from gpuwatch.records.workloads import as_text
from gpuwatch.session import Session
from gpuwatch.store.files import RunFiles

_PathLike = str | os.PathLike[str]


def sweep(
    workload: str,
    *,
    workers: int | str | Iterable[int] = "auto",
    mode: str | Sequence[str] | None = None,
    device: str | Sequence[str] = "auto",
    params: Mapping[str, object] | None = None,
    intra_op: int = 1,
    load: str = "loop",
    python: _PathLike | Sequence[_PathLike] = (),
    start_method: str = "spawn",
    share_weights: bool = False,
    background: str | None = None,
    ray: str | None = None,
    ray_cpus: float | None = None,
    ray_gpus: float | None = None,
    max_p99: str | float | None = None,
    seconds: float | None = None,
    repeats: int = DEFAULT_REPEATS,
    csv: _PathLike | None = None,
    session: _PathLike | None = None,
) -> Result:
    """Measure a workload at several worker counts, and give the answer.

    The arguments are the options of `gpuwatch sweep`. A list in `mode`, `python` or a value of
    `params` gives alternatives, each a series. A number in `max_p99` is milliseconds.

    Bad arguments raise `UsageError`, which is a `ValueError`. A workload that fails gives points
    whose status is "failed". On KeyboardInterrupt the workers are stopped, and what was measured
    stays in the session file.
    """
    if MARK_VARIABLE in os.environ:  # each host would start a sweep of its own, without end
        raise UsageError(
            "gpuwatch.sweep() was called again when its workload's file was imported. "
            "Put the call under: if __name__ == '__main__':"
        )
    if not isinstance(workload, str):
        raise UsageError(
            "A workload runs in other processes, so name it with a text such as 'file.py:step'."
        )
    request = read_request(
        workload,
        mode=None if mode is None else ",".join(_texts(mode)),
        device=",".join(_texts(device)),
        params=[f"{key}={text}" for key, each in (params or {}).items() for text in _texts(each)],
        intra_op=intra_op,
        load=load,
        pythons=_texts(python) if python else (),
        start_method=start_method,
        share_weights=share_weights,
        background=background,
        ray=ray,
        ray_cpus=ray_cpus,
        ray_gpus=ray_gpus,
        max_p99=None if max_p99 is None else str(max_p99),
    )
    plan = SweepPlan(parse_counts(",".join(_texts(workers))), seconds, repeats)
    files = RunFiles(workload, Path(session) if session else None, Path(csv) if csv else None)
    running = Session(request, files, workers=plan.first_count, plan=plan)
    try:
        running.stopped.wait()
    finally:
        result = running.close()
    return result


def _texts(value: object) -> list[str]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [as_text(each) for each in value]
    return [as_text(value)]
