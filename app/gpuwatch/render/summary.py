"""What is printed at the end: the table, perhaps the plot, and the answers."""

from __future__ import annotations

from collections.abc import Sequence

from gpuwatch.analysis.answer import throughput
from gpuwatch.records.results import Series
from gpuwatch.render.chart import draw_chart
from gpuwatch.render.lines import Line, Span, wrap
from gpuwatch.render.names import series_names, tag
from gpuwatch.render.points_table import points_table
from gpuwatch.render.remarks import remarks
from gpuwatch.render.scaling_charts import IDEAL_KEY, legend, throughput_chart, throughput_unit
from gpuwatch.render.sentences import answer, comparison, fitted_curve

_PLOT_WIDTH, _PLOT_HEIGHT = 100, 16


def summary(
    all_series: Sequence[Series], max_p99_ms: float | None, width: int, *, with_plot: bool
) -> list[Line]:
    if not any(series.points for series in all_series):
        return [(Span("Nothing was measured.", "muted"),)]
    header, rows = points_table(all_series, width)
    lines = [header, *rows, ()]
    counts = {point.workers for each in all_series for point in each.points if throughput(point)}
    if with_plot and len(counts) > 1:
        title = Span(f"{throughput_unit(all_series)} by workers  ", "text bold")
        lines += wrap((title, *legend(all_series), Span("  "), *IDEAL_KEY), width)
        lines += [
            *draw_chart(throughput_chart(all_series), min(width, _PLOT_WIDTH), _PLOT_HEIGHT),
            (),
        ]
    names = series_names(all_series)
    for series in all_series:
        name = (*tag(series, names[series.series]), Span("  ")) if len(all_series) > 1 else ()
        lines += wrap((*name, *answer(series, max_p99_ms)), width)
        for remark in remarks(series, max_p99_ms):
            lines += ((Span("  "), *row) for row in wrap(remark, width - 2))
        if with_plot and (curve := fitted_curve(series)):
            lines += wrap(curve, width)
    if verdict := comparison(all_series):
        lines += [(), *wrap(verdict, width)]
    return lines
