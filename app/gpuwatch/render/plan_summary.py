"""What `gpuwatch plan` prints: the layers, the timeline, the totals and the answer."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from itertools import groupby

from gpuwatch.analysis.plan_costs import SHORT_LAYER_MS
from gpuwatch.figures import UNKNOWN, duration, figure, percent
from gpuwatch.records.plans import Plan, PlannedLayer, SavedPlan
from gpuwatch.render.columns import Column, lay_out
from gpuwatch.render.lines import Line, Span, clean, crop, wrap
from gpuwatch.render.plan_timeline import timeline
from gpuwatch.render.plan_words import idle_pct, settings, verdict

_MOST_ROWS = 40  # with more layers, neighbours on as many GPUs share a row
_TIMELINE_WIDTH = 120
_LEAST_NAME_WIDTH = 12


def plan_summary(saved: SavedPlan, width: int) -> list[Line]:
    title = (Span("A prediction, not a measurement", "warn bold"),)
    parts = (
        [*wrap(title, width), *wrap((Span(settings(saved), "muted"),), width)],
        _layers_table(saved, width),
        timeline(saved, min(width, _TIMELINE_WIDTH)),
        _totals_table(saved, width),
        wrap(verdict(saved), width),
    )
    return [line for part in parts if part for line in ((), *part)][1:]


def _layers_table(saved: SavedPlan, width: int) -> list[Line]:
    layers = saved.plan.layers
    rows = [slice(index, index + 1) for index in range(len(layers))]
    if len(layers) > _MOST_ROWS:
        runs = [list(run) for _, run in groupby(range(len(layers)), lambda at: layers[at].gpus)]
        rows = [slice(run[0], run[-1] + 1) for run in runs]
    shared = len(rows) < len(layers)
    groups = [layers[row] for row in rows]
    baseline = [saved.data_parallel.layers[row] for row in rows]
    # One GPU throughout needs no excuse, whatever the limit.
    excused_over = saved.limit if saved.plan.widest > 1 else math.inf
    amplifications = [_amplification(group, excused_over, "*") for group in groups]
    starred = any(cell[-1].text == "*" for cell in amplifications)

    def times(part: Callable[[PlannedLayer], float | None], ink: str = "text") -> list[Line]:
        return [_total(map(part, group), ink) for group in groups]

    names = [crop(_name(group), max(_LEAST_NAME_WIDTH, width * 2 // 5)) for group in groups]
    columns = [
        Column("layer", names, right_aligned=False, shrinks_to=_LEAST_NAME_WIDTH),
        *[Column("layers", [(Span(f"{len(group):,}"),) for group in groups], 3)] * shared,
        Column("GPUs", [(Span(f"{group[0].gpus:,}", "accent bold"),) for group in groups]),
        Column("batch each", [(Span(_share(saved, group[0].gpus)),) for group in groups], 6),
        Column("compute", times(lambda layer: layer.compute_ms), 4),
        Column("transfer", times(lambda layer: layer.transfer_ms), 4),
        Column("sync", times(lambda layer: layer.sync_ms), 4),
        Column("total ms", times(lambda layer: layer.ms, "text bold")),
        Column("amplification", amplifications),
        Column("data-parallel ms", [_total(each.ms for each in group) for group in baseline], 1),
        Column("its amplification", [_amplification(each, saved.limit) for each in baseline], 5),
    ]
    header, lines = lay_out(columns, width)
    remarks = [f"* Free of the limit: {SHORT_LAYER_MS} ms or less on one GPU."] * starred
    remarks += [
        "A row of several layers has their total time and highest amplification. --json lists each."
    ] * shared
    notes = [line for remark in remarks for line in wrap((Span(remark, "muted"),), width)]
    return [header, *lines, *notes]


def _name(group: tuple[PlannedLayer, ...]) -> Line:
    last = (Span(" to ", "muted"), Span(clean(group[-1].layer))) if len(group) > 1 else ()
    return (Span(clean(group[0].layer)), *last)


def _share(saved: SavedPlan, gpus: int) -> str:
    whole, left_over = divmod(saved.global_batch, gpus)
    return figure(saved.global_batch / gpus) if left_over else f"{whole:,}"


def _total(times_ms: Iterable[float | None], ink: str = "text") -> Line:
    total_ms = math.fsum(ms or 0.0 for ms in times_ms)
    return (Span(figure(total_ms), ink if total_ms else "muted"),)


def _amplification(group: tuple[PlannedLayer, ...], limit: float, mark: str = " ") -> Line:
    known = [layer.amplification for layer in group if layer.amplification is not None]
    if not known:
        return Span(UNKNOWN, "muted"), Span(" ")
    over = round(max(known), 9) > limit
    return Span(figure(max(known)), "warn" if over else "text"), Span(mark if over else " ")


def _totals_table(saved: SavedPlan, width: int) -> list[Line]:
    def cells(text: Callable[[Plan], str]) -> list[Line]:
        return [(Span(text(saved.plan), "text bold"),), (Span(text(saved.data_parallel)),)]

    def rate(plan: Plan) -> str:
        return figure(1000 * saved.global_batch / plan.iteration_ms if plan.iteration_ms else None)

    names: list[Line] = [(Span("Plan", "text bold"),), (Span("Data parallel"),)]
    columns = [
        Column("", names, right_aligned=False),
        Column("iteration", cells(lambda plan: duration(plan.iteration_ms))),
        Column("samples/s", cells(rate), 2),
        Column("GPU time", cells(lambda plan: duration(plan.gpu_ms))),
        Column("idle", cells(lambda plan: percent(idle_pct(plan, saved.gpus))), 1),
    ]
    header, rows = lay_out(columns, width)
    return [header, *rows]
