"""What the GPUs do over one iteration, for a plan and its baseline on the same scale."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from rich.cells import cell_len

from gpuwatch.figures import duration, percent
from gpuwatch.records.plans import Plan, SavedPlan
from gpuwatch.render.lines import Line, Span, clean, pad, wrap

_COMPUTE, _NETWORK, _IDLE = Span("█", "series0"), Span("━", "warn"), Span("·", "frame")
_KEY = (
    _COMPUTE, Span(" compute  ", "muted"),
    _NETWORK, Span(" transfer and sync  ", "muted"),
    _IDLE, Span(" idle", "muted"),
)  # fmt: skip
_BUSY_WIDTH = len(" 100% busy")
_FEWEST_CELLS = 10
_TICK_GAP = 12


class _Stretch(NamedTuple):
    start_ms: float
    end_ms: float
    gpus: int
    mark: Span


def timeline(saved: SavedPlan, width: int) -> list[Line]:
    plans = {"Plan": saved.plan, "Data parallel": saved.data_parallel}
    longest_ms = max(plan.iteration_ms for plan in plans.values())
    if not longest_ms:
        return []
    bands = {title: _bands(plan, saved.gpus) for title, plan in plans.items()}
    margin = 2 + max(map(len, [*plans, *(name for each in bands.values() for name in each)]))
    cells = max(_FEWEST_CELLS, width - margin - _BUSY_WIDTH)
    cell_ms = longest_ms / cells
    lines = wrap((Span("Predicted timeline  ", "text bold"), *_KEY), width)
    for title, plan in plans.items():
        lines.append((Span(title.ljust(margin), "text bold"), _names(plan, cell_ms, cells)))
        for name, first_gpu in bands[title].items():
            busy_ms = math.fsum(layer.ms for layer in plan.layers if layer.gpus > first_gpu)
            busy = percent(100 * busy_ms / plan.iteration_ms if plan.iteration_ms else None)
            marks = pad(_runs(_marks(plan, first_gpu, cell_ms)), cells)
            label, share = f" {name}".ljust(margin), f"{busy} busy".rjust(_BUSY_WIDTH)
            lines.append((Span(label, "muted"), *marks, Span(share, "muted")))
    return [*lines, (Span(" " * margin + _axis(longest_ms, cells), "muted"),)]


def _bands(plan: Plan, gpus: int) -> dict[str, int]:
    """A layer on g GPUs takes the first g, so those between two widths all do the same."""
    edges = sorted({0, gpus, *(layer.gpus for layer in plan.layers)})
    return {
        f"GPU {low}" if high == low + 1 else f"GPUs {low}–{high - 1}": low
        for low, high in pairwise(edges)
    }


def _stretches(plan: Plan) -> Iterator[_Stretch]:
    now_ms = 0.0
    for layer in plan.layers:
        transfer_ms, sync_ms = layer.transfer_ms or 0.0, layer.sync_ms or 0.0
        compute_ms = layer.ms - transfer_ms - sync_ms
        for ms, mark in ((transfer_ms, _NETWORK), (compute_ms, _COMPUTE), (sync_ms, _NETWORK)):
            yield _Stretch(now_ms, now_ms + ms, layer.gpus, mark)
            now_ms += ms


def _marks(plan: Plan, gpu: int, cell_ms: float) -> list[Span]:
    count = max(1, round(plan.iteration_ms / cell_ms))
    shares: list[dict[Span, float]] = [{} for _ in range(count)]
    for stretch in _stretches(plan):
        mark = stretch.mark if stretch.gpus > gpu else _IDLE
        start, end = stretch.start_ms / cell_ms, stretch.end_ms / cell_ms
        for cell in range(int(start), min(count, math.ceil(end))):
            if (share := min(end, cell + 1) - max(start, cell)) > 1e-9:
                shares[cell][mark] = shares[cell].get(mark, 0.0) + share
    # What loses one cell is owed in the next, or a sync after each of 200 layers would never show.
    owed = dict.fromkeys((_COMPUTE, _NETWORK, _IDLE), 0.0)
    marks = []
    for inside in shares:
        for mark, share in inside.items():
            owed[mark] += share
        marks.append(max(inside, key=owed.__getitem__, default=_IDLE))
        owed[marks[-1]] -= 1
    return marks


def _runs(marks: Sequence[Span]) -> Line:
    return tuple(Span(mark.text * len(list(run)), mark.ink) for mark, run in groupby(marks))


def _names(plan: Plan, cell_ms: float, cells: int) -> Span:
    """Layers' names where they start. Where they would collide, the longer layer keeps its name."""
    starts_ms = accumulate((layer.ms for layer in plan.layers), initial=0.0)
    placed: dict[int, str] = {}
    for start_ms, layer in sorted(
        zip(starts_ms, plan.layers, strict=False), key=lambda p: -p[1].ms
    ):
        at, name = round(start_ms / cell_ms), f"┌{clean(layer.layer)} "
        end = at + cell_len(name)
        is_free = all(end <= other or other + cell_len(t) <= at for other, t in placed.items())
        if is_free and end <= cells + _BUSY_WIDTH:
            placed[at] = name
    text = ""
    for at, name in sorted(placed.items()):
        text += " " * (at - cell_len(text)) + name
    return Span(text, "muted")


def _axis(longest_ms: float, cells: int) -> str:
    least_ms = longest_ms * _TICK_GAP / cells
    power = 10.0 ** math.floor(math.log10(least_ms))
    step_ms = next(power * each for each in (1, 2, 5, 10, 20) if power * each >= least_ms)
    text = "└0"
    for tick in range(1, int(longest_ms / step_ms) + 1):
        number, unit = duration(tick * step_ms).split()
        number = number.rstrip("0").rstrip(".") if "." in number and "e" not in number else number
        text = text.ljust(round(tick * step_ms / longest_ms * cells)) + f"└{number} {unit}"
    return text[: cells + _BUSY_WIDTH]
