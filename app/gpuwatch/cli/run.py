"""`gpuwatch run`."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
from typing import TYPE_CHECKING, Annotated, NoReturn

from gpuwatch.cli import options
from gpuwatch.errors import UsageError

if TYPE_CHECKING:
    from gpuwatch.engine.request import Recipe
    from gpuwatch.session import Session


def run(
    workload: options.Workload = "gemma",
    workers: Annotated[
        str, options.option("--workers", "-w", metavar="N", help="The count to start with.")
    ] = "1",
    mode: options.Mode = None,
    device: options.Device = "auto",
    params: options.Params = None,
    intra_op: options.IntraOp = 1,
    load: options.Load = "loop",
    pythons: options.Pythons = None,
    start_method: options.StartMethod = "spawn",
    share_weights: options.ShareWeights = False,
    background: options.Background = None,
    ray: options.Ray = None,
    ray_cpus: options.RayCpus = None,
    ray_gpus: options.RayGpus = None,
    max_p99: options.MaxP99 = None,
    csv: options.Csv = None,
    session: options.SessionFile = None,
    ascii_only: options.Ascii = False,
) -> None:
    """Open the live dashboard on a workload."""
    from gpuwatch.engine.options import parse_count
    from gpuwatch.engine.request import read_request
    from gpuwatch.session import Session
    from gpuwatch.store.files import RunFiles

    request = read_request(
        workload,
        mode=mode,
        device=device,
        params=params or (),
        intra_op=intra_op,
        load=load,
        pythons=pythons or (),
        max_p99=max_p99,
        start_method=start_method,
        share_weights=share_weights,
        background=background,
        ray=ray,
        ray_cpus=ray_cpus,
        ray_gpus=ray_gpus,
    )
    count = parse_count(workers)
    files = RunFiles(workload, session, csv)
    if not all(map(os.isatty, range(3))) or os.environ.get("TERM") == "dumb":
        files.discard()
        _refuse_without_terminal(request.recipes[0])
    running = Session(request, files, workers=count, command=["gpuwatch", *sys.argv[1:]])
    _show(running, request.max_p99_ms, ascii_only)


def _show(session: Session, max_p99_ms: float | None, ascii_only: bool) -> None:
    from gpuwatch.cli.signals import Interruption

    interruption = Interruption(session)
    try:
        # The first host loads meanwhile, so most bad parameters are known before the first frame.
        from gpuwatch.cli.printing import lacks_unicode, print_paths, print_result
        from gpuwatch.ui.app import Dashboard

        dashboard = Dashboard(session, ascii_only=ascii_only or lacks_unicode(sys.stderr))
        if not session.stopping:
            interruption.guard_terminal(sys.stdin.fileno())
            with session.reaper.guarding_terminal():
                dashboard.run()
    finally:
        result = session.close()
    with contextlib.suppress(OSError):  # the terminal may be gone
        print_result(result, max_p99_ms, as_json=False, with_plot=False, ascii_only=ascii_only)
        print_paths(session.files.session, [session.files.csv_path, *session.exports])
    sys.exit(interruption.status or dashboard.return_code or 0)


def _refuse_without_terminal(recipe: Recipe) -> NoReturn:
    """Names come first: a wrong one would be just as wrong in the command that is advised."""
    from gpuwatch.engine.describe import describe_all
    from gpuwatch.engine.params import alternatives

    (description,) = describe_all([recipe])
    if isinstance(description, UsageError):
        raise description
    alternatives(description, recipe.params)
    raise UsageError(
        "The dashboard needs a terminal. To measure without one, use: "
        f"gpuwatch sweep {shlex.quote(recipe.target.label)}"
    )
