"""The fastest plan within the limit, found exactly, and the data-parallel baseline."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from gpuwatch.analysis.plan_costs import LayerCosts, Network, Profile, ProfiledLayer
from gpuwatch.errors import UsageError
from gpuwatch.figures import counted
from gpuwatch.records.plans import Plan, SavedPlan

_TIE = 1e-12  # times this close differ only in the order of their sums


class _Path(NamedTuple):
    """The best way through the layers so far that ends on `gpus` GPUs."""

    ms: float
    gpu_ms: float
    gpus: int
    before: _Path | None


def make_plan(
    profile: Profile, gpus: int, global_batch: int, limit: float, network: Network
) -> SavedPlan:
    widths = [1 << power for power in range(min(gpus, global_batch).bit_length())]
    _refuse_extrapolation(profile, global_batch, widths)
    costs = [
        LayerCosts(layer, previous, global_batch, network)
        for layer, previous in zip(profile.layers, (None, *profile.layers), strict=False)
    ]
    # Under a limit below 1 even this one is over, but it is always allowed.
    plan = _costed(costs, [1] * len(costs))
    fastest = _fastest(costs, widths, limit)
    if fastest and _beats(fastest.ms, fastest.gpu_ms, plan.iteration_ms, plan.gpu_ms):
        plan = _costed(costs, _widths_along(fastest))
    return SavedPlan(
        gpus=gpus,
        global_batch=global_batch,
        seq_len=profile.seq_len,
        world_size=profile.world_size,
        limit=float(limit),
        bandwidth_gb_per_s=float(network.bandwidth_gb_per_s),
        latency_us=float(network.latency_us),
        plan=plan,
        data_parallel=_costed(costs, [widths[-1]] * len(costs)),
    )


def _fastest(costs: Sequence[LayerCosts], widths: Sequence[int], limit: float) -> _Path | None:
    """A layer's cost and its limit depend only on its own width and the one before it."""
    paths = [_Path(0.0, 0.0, 1, None)]
    for layer in costs:
        extended = (_extend(paths, layer, gpus, layer.most_gpu_ms(limit)) for gpus in widths)
        paths = [path for path in extended if path]
    best = None
    for path in paths:
        if best is None or _beats(path.ms, path.gpu_ms, best.ms, best.gpu_ms):
            best = path
    return best


def _extend(
    paths: Sequence[_Path], layer: LayerCosts, gpus: int, most_gpu_ms: float
) -> _Path | None:
    own_ms = layer.compute_ms(gpus) + layer.sync_ms(gpus)
    best = None
    for path in paths:
        layer_ms = layer.transfer_ms(gpus, path.gpus) + own_ms
        if gpus * layer_ms <= most_gpu_ms:
            ms, gpu_ms = path.ms + layer_ms, path.gpu_ms + gpus * layer_ms
            if best is None or _beats(ms, gpu_ms, best.ms, best.gpu_ms):
                best = _Path(ms, gpu_ms, gpus, path)
    return best


def _beats(ms: float, gpu_ms: float, other_ms: float, other_gpu_ms: float) -> bool:
    """Faster, or as fast on less GPU time."""
    return gpu_ms < other_gpu_ms if math.isclose(ms, other_ms, rel_tol=_TIE) else ms < other_ms


def _widths_along(path: _Path) -> list[int]:
    widths = []
    while path.before:
        widths.append(path.gpus)
        path = path.before
    return widths[::-1]


def _costed(costs: Sequence[LayerCosts], widths: Sequence[int]) -> Plan:
    layers = tuple(
        layer.planned(gpus, gpus_before)
        for layer, gpus, gpus_before in zip(costs, widths, (1, *widths), strict=False)
    )
    return Plan(
        iteration_ms=math.fsum(layer.ms for layer in layers),
        gpu_ms=math.fsum(layer.gpus * layer.ms for layer in layers),
        layers=layers,
    )


def _refuse_extrapolation(profile: Profile, batch: int, widths: Sequence[int]) -> None:
    """Amplification needs the whole batch on one GPU, and the baseline its smallest share."""
    layers = profile.layers
    if lacking := next((layer for layer in layers if not layer.covers(batch)), None):
        low = max(layer.batches[0] if layer.batches else math.inf for layer in layers)
        high = min(layer.batches[-1] if layer.batches else 0 for layer in layers)
        span = f"of {low}" if low == high else f"from {low} to {high}"
        choose = f"Choose a --global-batch {span}, or profile" if low <= high else "Profile"
        raise UsageError(
            f"A global batch of {batch} is outside the profile: {_sizes(profile, lacking)}. Each "
            f"layer is judged against the whole batch on one GPU. {choose} the size that you need "
            "with `gpuwatch layers --batch`."
        )
    share = batch / widths[-1]
    if lacking := next((layer for layer in layers if not layer.covers(share)), None):
        most = max(gpus for gpus in widths if all(each.covers(batch / gpus) for each in layers))
        raise UsageError(
            f"A global batch of {batch} on {counted(widths[-1], 'GPU')} is {share:g} for each, "
            f"which is outside the profile: {_sizes(profile, lacking)}. Use --gpus {most}, or "
            f"profile a batch of {int(share)} with `gpuwatch layers --batch`."
        )


def _sizes(profile: Profile, layer: ProfiledLayer) -> str:
    alike = all(each.batches == layer.batches for each in profile.layers)
    whose = profile.source if alike else f"layer '{layer.name}' in {profile.source}"
    sizes = ", ".join(map(str, layer.batches))
    text = f"{whose} has times for batch {sizes}" if sizes else f"{whose} has no times"
    if layer.untimed:
        text += f" (none at {', '.join(map(str, layer.untimed))}, as when memory runs out)"
    return text
