"""`gpuwatch sweep`."""

from __future__ import annotations

import contextlib
import sys
from dataclasses import replace
from typing import Annotated

from gpuwatch.cli import options
from gpuwatch.cli.options import option


def sweep(
    workload: options.Workload,
    workers: Annotated[
        str, option("--workers", "-w", metavar="COUNTS", help="1,2,4 or 1-64 or auto.")
    ] = "auto",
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
    seconds: Annotated[
        float | None,
        option(
            "--seconds", metavar="S", help="Measure each visit this long, not until it settles."
        ),
    ] = None,
    repeats: Annotated[int, option("--repeats", metavar="N", help="Visits to each point.")] = 3,
    csv: options.Csv = None,
    session: options.SessionFile = None,
    ascii_only: options.Ascii = False,
    as_json: options.Json = False,
) -> None:
    """Measure several worker counts, and print the answer."""
    from gpuwatch.analysis.answer import throughput
    from gpuwatch.cli.printing import print_paths, print_result
    from gpuwatch.cli.progress import follow
    from gpuwatch.cli.signals import Interruption, heeding_ctrl_z
    from gpuwatch.engine.options import parse_counts
    from gpuwatch.engine.request import SweepPlan, read_request
    from gpuwatch.engine.suspension import workers_paused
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
    plan = SweepPlan(parse_counts(workers), seconds, repeats)
    files = RunFiles(workload, session, csv)
    command = ["gpuwatch", *sys.argv[1:]]
    running = Session(request, files, workers=plan.first_count, plan=plan, command=command)
    interruption = Interruption(running)
    try:
        with heeding_ctrl_z(lambda: workers_paused(running)):
            follow(running, ascii_only=ascii_only)
    finally:
        result = running.close()
    if interruption.status:
        with contextlib.suppress(OSError):  # the terminal may be gone
            print("Interrupted: the answer rests on what was measured so far.", file=sys.stderr)
        if not as_json:  # series are named by how they differ, from these too
            result = replace(result, series=(*result.series, *running.unmeasured()))
    print_result(result, request.max_p99_ms, as_json=as_json, with_plot=True, ascii_only=ascii_only)
    if not as_json:
        print_paths(files.session, [csv], running.cut_short)
    measured = any(throughput(point) for series in result.series for point in series.points)
    sys.exit(interruption.status or (0 if measured else 1))
