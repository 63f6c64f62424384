"""What the user asked to measure."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpuwatch.engine import options
from gpuwatch.engine.catalog import Target, find_workload
from gpuwatch.engine.cluster_options import ClusterRequest, read_cluster
from gpuwatch.engine.options import Load
from gpuwatch.engine.params import RawParams, split_assignments
from gpuwatch.errors import UsageError

DEFAULT_REPEATS = 3
_MAX_INTRA_OP = 1024
_MAX_REPEATS = 1000


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to run one series. Where `params` holds alternatives, the first of each is used."""

    target: Target
    params: RawParams = ()
    mode: str = "thread"
    python: str = sys.executable
    devices: tuple[str, ...] = ("auto",)
    load: Load = field(default_factory=Load)
    intra_op: int = 1
    share_weights: bool = False
    start_method: str = "spawn"
    background: Target | None = None

    @property
    def shares_weights(self) -> bool:
        """Threads share them anyway, and ranks each train their own."""
        return self.share_weights and self.mode == "process"


@dataclass(frozen=True)
class Request:
    recipes: tuple[Recipe, ...]  # one for each interpreter and mode
    max_p99_ms: float | None = None
    cluster: ClusterRequest | None = None


@dataclass(frozen=True)
class SweepPlan:
    counts: tuple[int, ...] | None = None  # None is `auto`
    seconds: float | None = None
    repeats: int = DEFAULT_REPEATS

    def __post_init__(self) -> None:
        if self.seconds is not None and not 0 < self.seconds < math.inf:
            raise UsageError(f"--seconds cannot be {self.seconds:g}. Give a number above 0.")
        if not 1 <= self.repeats <= _MAX_REPEATS:
            raise UsageError(f"--repeats cannot be {self.repeats}. Give 1 to {_MAX_REPEATS}.")

    @property
    def first_count(self) -> int:
        return self.counts[0] if self.counts else 1


def read_request(
    workload: str,
    *,
    mode: str | None = None,
    device: str = "auto",
    params: Sequence[str] = (),
    intra_op: int = 1,
    load: str = "loop",
    pythons: Sequence[str] = (),
    max_p99: str | None = None,
    share_weights: bool = False,
    start_method: str = "spawn",
    background: str | None = None,
    ray: str | None = None,
    ray_cpus: float | None = None,
    ray_gpus: float | None = None,
) -> Request:
    """Check all that can be checked without loading the workload."""
    target = find_workload(workload)
    mode = ("thread" if ray is None else "process") if mode is None else mode
    if not 1 <= intra_op <= _MAX_INTRA_OP:
        raise UsageError(f"--intra-op cannot be {intra_op}. Give 1 to {_MAX_INTRA_OP} threads.")
    recipes = tuple(
        Recipe(
            target=target,
            params=split_assignments(params),
            mode=each_mode,
            python=python,
            devices=options.parse_devices(device),
            load=options.parse_load(load),
            intra_op=intra_op,
            share_weights=share_weights,
            start_method=options.parse_start_method(start_method),
            background=None if background is None else find_workload(background),
        )
        for python in dict.fromkeys(map(options.find_python, pythons)) or [sys.executable]
        for each_mode in options.parse_modes(mode)
    )
    if any(each.mode == "rank" and each.load.kind == "serial" for each in recipes):
        raise UsageError("Ranks step together, so they cannot take turns. Leave out --load serial.")
    max_p99_ms = None if max_p99 is None else options.parse_duration_ms(max_p99)
    return Request(recipes, max_p99_ms, read_cluster(ray, ray_cpus, ray_gpus, recipes))
