"""Which count an `auto` sweep takes next, within the memory and the sizes that there are."""

from __future__ import annotations

from collections.abc import Sequence

from gpuwatch.analysis.search import next_count
from gpuwatch.engine.core import Engine
from gpuwatch.engine.curve import Curve
from gpuwatch.engine.headroom import most_workers
from gpuwatch.engine.options import MAX_WORKERS
from gpuwatch.figures import counted
from gpuwatch.sensors.machine import usable_cores

_CEILING = 64
_FURTHEST_JUMP = 4


def next_auto_count(engine: Engine, curve: Curve, visited: Sequence[int]) -> int | None:
    ran = [count for count in visited if not curve.why_skipped(count)]
    wanted = _search(engine, curve, ran) if ran else 1
    if wanted and curve.why_skipped(wanted):
        # Going up, take the next size that runs. Between two counts there may be none.
        engine.rig.warn_once(curve.number, curve.skipping(wanted))
        wanted = curve.next_size(wanted, 1)
        too_far = ran and wanted and wanted > _FURTHEST_JUMP * max(ran)
        return None if too_far or wanted in visited else wanted
    return wanted


def _search(engine: Engine, curve: Curve, visited: Sequence[int]) -> int | None:
    points = [point for point in curve.points if point.workers in visited]

    def choose(ceiling: int) -> int | None:
        max_p99_ms, fixed_rate = engine.max_p99_ms, curve.fixed_rate
        return next_count(points, ceiling=ceiling, max_p99_ms=max_p99_ms, fixed_rate=fixed_rate)

    if engine.rig.cluster:  # which says when it is full
        return choose(MAX_WORKERS)
    wanted = choose(max(_CEILING, 2 * len(usable_cores())))
    recipe = curve.recipe
    sharing = recipe.mode == "thread" or recipe.shares_weights or curve.start_method == "preload"
    room = most_workers(points, engine.workers, _free_gpu_mib(engine), sharing=sharing)
    if wanted and room is not None and wanted > max(room, *visited):
        text = f"Free memory allows about {counted(room, 'worker')}, not {wanted}."
        engine.rig.log("warning", text)
        return choose(max(room, *visited))
    return wanted


def _free_gpu_mib(engine: Engine) -> float | None:
    bench, report = engine.bench, engine.rig.gpus()
    workers = [each for each in bench.crew.workers if each.gpu_uuid] if bench else []
    cards = {card for each in workers if (card := each.gpu(report))}
    free = [c.mem_total_mib - c.mem_mib for c in cards if c.mem_total_mib and c.mem_mib]
    return min(free) * len(free) if free else None
