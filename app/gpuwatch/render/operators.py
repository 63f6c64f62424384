"""A trace's dearest operators, as a table."""

from __future__ import annotations

from collections.abc import Callable

from gpuwatch.figures import figure, percent
from gpuwatch.records.events import Operator, Traced
from gpuwatch.render.columns import Column, known, lay_out
from gpuwatch.render.lines import Line, Span, clean, wrap
from gpuwatch.render.meters import meter

_METER_WIDTH = 16
_LEAST_NAME_WIDTH = 16


def trace_lines(trace: Traced, width: int) -> list[Line]:
    saved = (
        Span("Saved as ", "muted"),
        Span(clean(trace.path), "accent"),
        Span(". Open it at ui.perfetto.dev. Traced steps are slower, and enter no point.", "muted"),
    )
    if not trace.operators:
        return [(Span("The step ran no torch operator."),), (), *wrap(saved, width)]

    def figures(title: str, value: Callable[[Operator], float | None], rank: int) -> list[Column]:
        values = [value(each) for each in trace.operators]
        cells = [known(figure(each)) for each in values]
        return [Column(title, cells, rank)] if any(each is not None for each in values) else []

    names = [(Span(clean(each.name)),) for each in trace.operators]
    header, rows = lay_out(
        [
            Column("operator", names, right_aligned=False, shrinks_to=_LEAST_NAME_WIDTH),
            Column("share", [(Span(percent(100 * each.share)),) for each in trace.operators]),
            Column("", [meter(each.share, _METER_WIDTH, "accent") for each in trace.operators], 3),
            *figures("CPU ms/step", lambda each: each.self_ms, 0),
            *figures("GPU ms/step", lambda each: each.device_ms, 0),
            Column("calls/step", [(Span(f"{each.calls:,g}"),) for each in trace.operators], 1),
            *figures("FLOP/step", lambda each: each.flops, 2),
        ],
        width,
    )
    return [header, *rows, (), *wrap(saved, width)]
