"""Reads `--ray` and what goes with it."""

from __future__ import annotations

import contextlib
import ipaddress
import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuwatch.errors import UsageError

if TYPE_CHECKING:
    from gpuwatch.engine.request import Recipe

_SMALLEST_SHARE = 0.001  # Ray counts in ten-thousandths
_ADDRESS = re.compile(
    r"(?:ray://)?(?:(?P<name>(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?)|\[(?P<ipv6>[^]\s]+)\])"
    r":(?P<port>[1-9][0-9]{0,4})/?",
    re.ASCII,
)
_LAST_PORT = 65535
_FORMS = "Write HOST:6379, ray://HOST:10001, or auto for a cluster that this machine is part of."


@dataclass(frozen=True)
class ClusterRequest:
    address: str
    cpus: float  # for each worker
    gpus: float | None  # None is one if the cluster has any


def endpoint(address: str) -> tuple[str, int] | None:
    """None for `auto`. Anything that Ray would take as "start a cluster" is refused."""
    if address == "auto":
        return None
    if (found := _ADDRESS.fullmatch(address)) and (port := int(found["port"])) <= _LAST_PORT:
        with contextlib.suppress(ValueError):
            return found["name"] or str(ipaddress.IPv6Address(found["ipv6"])), port
    raise UsageError(f"--ray: cannot read the address '{address}'. {_FORMS}")


def read_cluster(
    address: str | None, cpus: float | None, gpus: float | None, recipes: Sequence[Recipe]
) -> ClusterRequest | None:
    if address is None:
        if (cpus, gpus) != (None, None):
            raise UsageError("--ray-cpus and --ray-gpus are for a cluster. Add --ray ADDRESS.")
        return None
    endpoint(address)
    for recipe in recipes:
        _require_supported(recipe, gpus)
    if cpus is not None and not _is_amount(cpus):
        raise UsageError(f"--ray-cpus cannot be {cpus:g}. Give a fraction, or a whole number.")
    if gpus and not (_is_amount(gpus) and gpus <= 1):
        raise UsageError(f"--ray-gpus cannot be {gpus:g}. Give 0, 1, or a fraction such as 0.5.")
    device = recipes[0].devices[0]
    if gpus is None and device != "auto":
        gpus = 0 if device == "cpu" else 1
    if device != "auto" and bool(gpus) == (device == "cpu"):
        raise UsageError(f"--ray-gpus {gpus:g} does not go with --device {device}. Give one only.")
    return ClusterRequest(address, cpus or recipes[0].intra_op, gpus)


def _is_amount(value: float) -> bool:
    return _SMALLEST_SHARE <= value <= 1 or (1 < value < math.inf and value == int(value))


def _require_supported(recipe: Recipe, gpus: float | None) -> None:
    refusals = {
        "Threads cannot span nodes. Use --mode process or rank.": recipe.mode == "thread",
        f"The load '{recipe.load}' would need a message across the network for each step. "
        "Leave out --load.": recipe.load.kind != "loop",
        "Workers run on each node's own Python. Leave out --python.": (
            recipe.python != sys.executable
        ),
        "A background job runs on this machine only. Leave out --background.": recipe.background,
        "A node's workers are always spawned. Leave out --start-method.": (
            recipe.start_method != "spawn"
        ),
        "Ray chooses the cards. Use --device auto, cpu or cuda.": (
            recipe.devices not in (("auto",), ("cpu",), ("cuda:0",))
        ),
        "NCCL needs a whole GPU for each rank. Leave out --ray-gpus.": (
            recipe.mode == "rank" and gpus and gpus < 1
        ),
    }
    for text, applies in refusals.items():
        if applies:
            raise UsageError(f"--ray: {text}")
