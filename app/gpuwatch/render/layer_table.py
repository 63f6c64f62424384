"""A layer profile as a table with bars: a group of rows for each size."""

from __future__ import annotations

from collections.abc import Sequence

from gpuwatch.analysis.layer_sums import Breakdown
from gpuwatch.figures import counted, figure, memory, percent
from gpuwatch.records.layers import OPS, TRAINING_OPS, WHOLE, LayerProfile, Size
from gpuwatch.render.activity import progress_cells
from gpuwatch.render.columns import GAP, Column, known, lay_out
from gpuwatch.render.lines import Line, Span, clean, join, width_of, wrap

_MIB = 1 << 20
_OPS_BY_COLUMN = {**{op: (op,) for op in OPS}, "step": TRAINING_OPS}
# Each has a glyph of its own, for a screen without colours, and none touches the row above.
_BAR_PARTS = {
    "forward": Span("▇", "series0"),
    "backward": Span("▅", "series1"),
    "optimizer": Span("▃", "series3"),
}
_LEGEND, _SHORT_LEGEND = (
    join(Span("  "), zip(_BAR_PARTS.values(), [Span(f" {n}", "muted") for n in names], strict=True))
    for names in (TRAINING_OPS, ("fwd", "bwd", "opt"))
)
_SHORTEST_BAR, _LONGEST_BAR = 8, 60
_FIGURES_WIDTH = 6
_NAMES_LISTED = 3
_CLOSE_ENOUGH_PCT = 15


def layer_table(profile: LayerProfile, width: int) -> tuple[Line, list[Line]]:
    """The header and the rows."""
    breakdowns = [Breakdown(profile, size) for size in profile.sizes]
    weights = {layer.name: layer.param_bytes for layer in profile.layers}
    groups = [_rows(each, weights) for each in breakdowns]
    names, sizes, *times, shares = zip(*(row for group in groups for row in group), strict=True)
    columns = [
        Column("layer", names, right_aligned=False),
        Column("weights", sizes, 2),
        *(
            Column(title, cells, least_width=_FIGURES_WIDTH)
            for title, cells in zip(_OPS_BY_COLUMN, times, strict=True)
        ),
        Column("share", shares, 1),
    ]
    header, rows = lay_out(columns, width - GAP - _SHORTEST_BAR)
    bar_width = min(_LONGEST_BAR, width - width_of(header) - GAP)
    lines: list[Line] = []
    for breakdown, group in zip(breakdowns, groups, strict=True):
        bars = _bars(breakdown, bar_width) if bar_width >= _SHORTEST_BAR else []
        lines += [()] * bool(lines) + [(Span(size_name(breakdown.size), "accent bold"),)]
        lines += (
            row + (bars[at] if at < len(bars) else ()) for at, row in enumerate(rows[: len(group)])
        )
        rows = rows[len(group) :]
        lines += _problems(breakdown, width)
    if fitting := [each for each in (_LEGEND, _SHORT_LEGEND) if width_of(each) <= bar_width]:
        header += (Span(" " * GAP), *fitting[0])
    return header, lines


def size_name(size: Size) -> str:
    ranks = f" on {size.world_size} ranks" * (size.world_size > 1)
    return f"batch {size.batch} × {counted(size.seq_len, 'token')}{ranks}"


def layer_notes(profile: LayerProfile, width: int) -> list[Line]:
    """What a reader needs to know of the table."""
    texts = []
    alike: dict[str, list[str]] = {}
    for layer in profile.layers:
        alike.setdefault(layer.measured_as, []).append(layer.name.rpartition(".")[2])
    for name, numbers in alike.items():
        if len(numbers) > 1:
            listed = numbers if len(numbers) <= _NAMES_LISTED else [*numbers[:2], "…", numbers[-1]]
            texts.append(
                f"{name} was timed for {len(numbers)} identical blocks ({', '.join(listed)}): "
                "its row is one of them, and its share is of all."
            )
    rests_pct = (Breakdown(profile, size).rest_pct(TRAINING_OPS) for size in profile.sizes)
    if not profile.doing and any(abs(each or 0) > _CLOSE_ENOUGH_PCT for each in rests_pct):
        texts.append(
            f"Layers and whole differ by over {_CLOSE_ENOUGH_PCT}% of a step. On a busy machine "
            "that is noise: try again when it is quiet, or with more --repeats."
        )
    key = (Span("Mean times in ms. A step is  ", "muted"), *_LEGEND)
    notes = [(Span(clean(text), "muted"),) for text in (*texts, *profile.notes)]
    return [row for note in (key, *notes) for row in wrap(note, width)]


def progress_line(profile: LayerProfile, width: int) -> Line:
    done = percent(100 * profile.done / max(1, profile.total))
    return (*progress_cells(profile.done, profile.total, width), Span(f" {done}  {profile.doing}"))


def _rows(breakdown: Breakdown, weights: dict[str, int]) -> list[list[Line]]:
    all_ops, step_ms = _OPS_BY_COLUMN.values(), breakdown.layers_ms(TRAINING_OPS)
    rows: list[list[Line]] = []
    for layer, count in breakdown.counts.items():
        own_ms = breakdown.time_ms(layer, TRAINING_OPS)
        share = percent(100 * own_ms / step_ms if own_ms is not None and step_ms else None)
        name = (Span(layer), Span(f" ×{count}" * (count > 1), "muted"))
        times = [_time(breakdown, layer, ops) for ops in all_ops]
        rows.append([name, (Span(memory(weights[layer] / _MIB), "muted"),), *times, known(share)])
    sums = [known(figure(breakdown.layers_ms(ops)), "text bold") for ops in all_ops]
    rows.append([(Span("all layers", "text bold"),), (), *sums, ()])
    if breakdown.has_whole:
        rows.append([(Span(WHOLE),), (), *(_time(breakdown, WHOLE, ops) for ops in all_ops), ()])
        rests = [known(figure(breakdown.rest_ms(ops)), "muted") for ops in all_ops]
        rest_pct = breakdown.rest_pct(TRAINING_OPS)
        ink = "warn" if abs(rest_pct or 0) > _CLOSE_ENOUGH_PCT else "muted"
        rows.append([(Span("the rest", "muted"),), (), *rests, known(percent(rest_pct), ink)])
    return rows


def _time(breakdown: Breakdown, layer: str, ops: Sequence[str]) -> Line:
    if len(ops) == 1 and (cell := breakdown.cell(layer, ops[0])) and cell.out_of_memory:
        return (Span("OOM", "bad"),)
    time_ms = breakdown.time_ms(layer, ops)
    return known(figure(time_ms and time_ms / breakdown.counts.get(layer, 1)))


def _bars(breakdown: Breakdown, width: int) -> list[Line]:
    """Each layer's part of a step, with the blocks that it stands for."""
    times_ms = [
        [breakdown.time_ms(layer, (op,)) or 0.0 for op in _BAR_PARTS] for layer in breakdown.counts
    ]
    longest_ms = max(map(sum, times_ms)) or 1.0
    bars: list[Line] = []
    for times in times_ms:
        ends = [round(width * sum(times[:at]) / longest_ms) for at in range(len(times) + 1)]
        parts = zip(_BAR_PARTS.values(), ends, ends[1:], strict=False)
        bars.append((Span(" " * GAP), *(Span(g * (to - at), ink) for (g, ink), at, to in parts)))
    return bars


def _problems(breakdown: Breakdown, width: int) -> list[Line]:
    places: dict[str, dict[str, str]] = {}  # by problem: each layer's first op that has it
    for layer in (*breakdown.counts, WHOLE):
        for op in OPS:
            if (cell := breakdown.cell(layer, op)) and cell.problem:
                named = f"{layer} {op}" if cell.out_of_memory else layer
                places.setdefault(cell.problem, {}).setdefault(layer, named)
    texts = (f"{', '.join(where.values())}: {clean(problem)}" for problem, where in places.items())
    return [(Span("  "), *row) for text in texts for row in wrap((Span(text, "warn"),), width - 2)]
