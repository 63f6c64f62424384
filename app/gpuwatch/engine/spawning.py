"""The command line and the environment of a host or a template."""

from __future__ import annotations

import importlib.util
import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpuwatch.engine.request import Recipe
from gpuwatch.host import bootstrap
from gpuwatch.host.reaper import MARK_VARIABLE

_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def spawn_host(
    recipe: Recipe,
    mark: str,
    output_fd: int,
    fds: Sequence[int],
    variables: Mapping[str, str] | None = None,
    *,
    as_template: bool = False,
) -> subprocess.Popen[bytes]:
    """The first of `fds` is its channel."""
    role = [bootstrap.TEMPLATE_ARGUMENT] if as_template else []
    return subprocess.Popen(
        [recipe.python, "-P", bootstrap.__file__, str(fds[0]), *role],
        stdin=subprocess.DEVNULL,
        stdout=output_fd,
        stderr=output_fd,
        pass_fds=fds,
        env=_environment(recipe, mark) | dict(variables or {}),
        start_new_session=True,
    )


def _environment(recipe: Recipe, mark: str) -> dict[str, str]:
    folders = {}
    for package in ("gpuwatch", "gpuwatch_workloads"):
        if (spec := importlib.util.find_spec(package)) and spec.origin:
            folders[package] = str(Path(spec.origin).parents[1])
    environment = {
        **os.environ,
        **dict.fromkeys(_THREAD_COUNT_VARIABLES, str(recipe.intra_op)),
        MARK_VARIABLE: mark,
        bootstrap.LOCATIONS_VARIABLE: json.dumps(folders),
    }
    if set(recipe.devices) == {"cpu"}:
        # A plain step that takes "cuda if available" then runs where it was asked to.
        environment["CUDA_VISIBLE_DEVICES"] = ""
    return environment
