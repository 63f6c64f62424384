"""`gpuwatch run`."""

from __future__ import annotations

import contextlib
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from gpuwatch.cli import options
from gpuwatch.errors import UsageError

if TYPE_CHECKING:
    from gpuwatch.engine.request import Recipe, Request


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
    from gpuwatch.cli.printing import has_terminal
    from gpuwatch.engine.options import parse_count
    from gpuwatch.engine.request import read_request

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
    if not has_terminal():
        from gpuwatch.store.files import RunFiles

        RunFiles(workload, session, csv).discard()
        _refuse_without_terminal(request.recipes[0])
    _show(request, count, session, csv, ascii_only)


def _show(
    request: Request, count: int, session_path: Path | None, csv: Path | None, ascii_only: bool
) -> NoReturn:
    """In order of urgency: the first frame, then the first host, and Textual while that loads."""
    from gpuwatch.cli.printing import lacks_unicode, print_paths, print_result
    from gpuwatch.engine.reaping import Reaper
    from gpuwatch.ui.first_frame import FirstFrame

    recipe, reaper = request.recipes[0], Reaper()
    ascii_screen = ascii_only or lacks_unicode(sys.stderr)
    first_frame = FirstFrame(recipe.target.label, recipe.mode, count, ascii_only=ascii_screen)
    session = None
    try:
        with reaper.guarding_terminal(), first_frame:
            from gpuwatch.cli.signals import Interruption
            from gpuwatch.session import Session
            from gpuwatch.store.files import RunFiles

            files = RunFiles(recipe.target.label, session_path, csv)
            command = ["gpuwatch", *sys.argv[1:]]
            session = Session(request, files, workers=count, command=command, reaper=reaper)
            interruption = Interruption(session)
            from gpuwatch.ui.app import Dashboard

            dashboard = Dashboard(session, ascii_only=ascii_screen, first_frame=first_frame)
            if not session.stopping:
                interruption.guard_terminal(sys.stdin.fileno())
                dashboard.run()
    finally:
        if session:
            result = session.close()
    with contextlib.suppress(OSError):  # the terminal may be gone
        print_result(
            result, request.max_p99_ms, as_json=False, with_plot=False, ascii_only=ascii_only
        )
        print_paths(files.session, [files.csv_path, *session.exports], session.cut_short)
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
