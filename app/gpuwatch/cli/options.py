"""The options that several commands share, declared once."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer


def option(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


Workload = Annotated[
    str,
    typer.Argument(
        metavar="WORKLOAD", help="A name from `gpuwatch list`, file.py:NAME or module:NAME."
    ),
]
Mode = Annotated[
    str | None,
    option(
        "--mode",
        "-m",
        metavar="MODE",
        help="thread (the default), process or rank. thread,process is both.",
    ),
]
Device = Annotated[
    str, option("--device", "-d", metavar="DEVICE", help="auto, cpu, cuda, cuda:0,cuda:1, mps...")
]
Params = Annotated[
    list[str] | None,
    option("--param", "-p", metavar="KEY=VALUE", help="A parameter; batch=1,8 gives alternatives."),
]
IntraOp = Annotated[int, option("--intra-op", metavar="N", help="torch threads for each worker.")]
Load = Annotated[
    str, option("--load", metavar="LOAD", help="loop, rounds, serial, or rate=R steps a second.")
]
Pythons = Annotated[
    list[str] | None,
    option("--python", metavar="PATH", help="The workers' interpreter. Repeat it to compare."),
]
ShareWeights = Annotated[
    bool, option("--share-weights", help="Process workers map one copy of the weights.")
]
StartMethod = Annotated[
    str,
    option("--start-method", metavar="HOW", help="spawn, or preload: fork processes, for speed."),
]
Background = Annotated[
    str | None,
    option("--background", metavar="WORKLOAD", help="A low-priority job beside the measured one."),
]
Ray = Annotated[
    str | None, option("--ray", metavar="ADDRESS", help="Place workers on a running Ray cluster.")
]
RayCpus = Annotated[
    float | None, option("--ray-cpus", metavar="N", help="CPUs that each worker asks Ray for.")
]
RayGpus = Annotated[
    float | None, option("--ray-gpus", metavar="N", help="GPUs for each: 0, 1, or a fraction.")
]
MaxP99 = Annotated[
    str | None,
    option("--max-p99", metavar="TIME", help="A latency limit for the best count, such as 30ms."),
]
Csv = Annotated[
    Path | None, option("--csv", metavar="FILE", help="Write the session CSV as the run goes.")
]
SessionFile = Annotated[
    Path | None,
    option("--session", metavar="FILE", help="Where to record. The default is your data folder."),
]
Ascii = Annotated[bool, option("--ascii", help="Draw with ASCII alone.")]
Json = Annotated[bool, option("--json", help="Print the result as JSON, and nothing else.")]
