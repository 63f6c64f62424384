"""`gpuwatch layers`."""

from __future__ import annotations

import math
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from gpuwatch.cli import options
from gpuwatch.cli.options import option
from gpuwatch.errors import UsageError

_MOST_RANKS = 64
_LARGEST_SIZE = 1 << 24
_MOST_REPEATS = 1000
_MOST_SIZES = 1024


def _list(name: str, help: str) -> object:
    return option(name, metavar="LIST", help=help)


def layers(
    workload: Annotated[str, typer.Argument(metavar="WORKLOAD", help="gemma, gpt2, bloom or hf.")],
    batch: Annotated[
        str | None, _list("--batch", "Batch sizes. The default is 1,2,4 and the workload's own.")
    ] = None,
    seq_len: Annotated[
        str | None, _list("--seq-len", "Lengths, such as 128,512. The default is the workload's.")
    ] = None,
    world_size: Annotated[str, _list("--world-size", "Tensor-parallel ranks, such as 1,2.")] = "1",
    device: options.Device = "auto",
    params: Annotated[
        list[str] | None,
        option("--param", "-p", metavar="KEY=VALUE", help="A parameter of the workload."),
    ] = None,
    intra_op: Annotated[
        int, option("--intra-op", metavar="N", help="torch threads for each rank.")
    ] = 1,
    python: Annotated[
        str | None, option("--python", metavar="PATH", help="The interpreter that runs the model.")
    ] = None,
    repeats: Annotated[int, option("--repeats", metavar="N", help="Visits to each size.")] = 3,
    no_whole: Annotated[
        bool, option("--no-whole", help="Never build the whole model to check the layers against.")
    ] = False,
    csv: Annotated[
        Path | None, option("--csv", metavar="FILE", help="Write the profile that `plan` reads.")
    ] = None,
    ascii_only: options.Ascii = False,
) -> None:
    """Time a model's embedding, blocks and head, each alone."""
    from gpuwatch.cli.layer_progress import LayerRun
    from gpuwatch.cli.signals import heeding_ctrl_z
    from gpuwatch.engine.request import read_request
    from gpuwatch.records.layers import Grid
    from gpuwatch.store.layer_csv import LayerCsv

    request = read_request(
        workload,
        device=device,
        params=params or (),
        intra_op=intra_op,
        pythons=[] if python is None else [python],
    )
    if not 1 <= repeats <= _MOST_REPEATS:
        raise UsageError(f"--repeats cannot be {repeats}. Give 1 to {_MOST_REPEATS}.")
    grid = Grid(
        _sizes("--batch", batch, 1, _LARGEST_SIZE),
        _sizes("--seq-len", seq_len, 2, _LARGEST_SIZE),
        _sizes("--world-size", world_size, 1, _MOST_RANKS),
        repeats,
        with_whole=not no_whole,
    )
    sizes = math.prod(len(each) or 1 for each in (grid.batches, grid.seq_lens, grid.world_sizes))
    if sizes > _MOST_SIZES:
        raise UsageError(
            f"These lists make {sizes:,} sizes, over the limit of {_MOST_SIZES:,} for a profile. "
            "Give fewer: `plan` interpolates between batches."
        )
    file = LayerCsv(csv) if csv else None
    run = LayerRun(workload, ascii_only=ascii_only)
    try:
        with heeding_ctrl_z():
            run.measure(request.recipes[0], grid)
    finally:
        # The file first, as the terminal may be gone. The table all the same, if the disk is full.
        try:
            written = file is not None and file.close(run.profile)
        finally:
            run.print_table()
    if written and csv:
        run.print_path(csv)
    sys.exit(run.status)


def _sizes(name: str, text: str | None, least: int, most: int) -> tuple[int, ...]:
    parts = [] if text is None else [part.strip() for part in text.split(",")]
    # Nobody who means 1 and 24 writes 1,024.
    if not all(re.fullmatch(r"[1-9][0-9]{0,8}", n) and least <= int(n) <= most for n in parts):
        raise UsageError(
            f"{name} cannot be '{text}'. Give whole numbers from {least} to {most} with commas "
            "between them, such as 2,4,8."
        )
    return tuple(sorted(set(map(int, parts))))
