"""A session from start to end: workers, throughput, latency and the load on its devices."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator

from gpuwatch.figures import clock
from gpuwatch.render.scaling_charts import throughput_unit, units_differ
from gpuwatch.report import svg
from gpuwatch.report.history import Moment
from gpuwatch.report.sessions import Recorded, Shown
from gpuwatch.report.svg import Chart, Key, colour

_PANEL_PT, _TITLE_PT, _BOTTOM_PT = 62, 32, 26
_ROUND_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)


def timeline_chart(session: Recorded, shown: Sequence[Shown], *, named: bool) -> Chart | None:
    history = session.history
    if not history.moments:
        return None
    own = [each for each in shown if each.session is session]
    title = f"Timeline of {session.label}" if named else "Timeline"
    keys = [each.key for each in own]
    if history.cards:
        cards = ", ".join(map(str, sorted(history.cards)))
        keys.append(Key("━", "gpu", f"GPU {cards}" + " (mean)" * (len(history.cards) > 1)))
    keys.append(Key("━", "muted", "CPU, all programs"))
    caption = "The whole session, with start-up and warm-up."
    if history.moment_s > 1:
        caption += f" Each value is the mean of {history.moment_s} seconds."
    if not history.cards:
        caption += " No GPU's load was recorded."
    wide, narrow = (_draw(session, own, width, title) for width in (svg.WHOLE_PT, svg.HALF_PT))
    return Chart(title, caption, wide, keys, narrow)


def _draw(session: Recorded, own: Sequence[Shown], width_pt: int, title: str) -> Markup:
    moments, all_series = session.history.moments, session.overview.result.series
    rate = "steps_per_s" if units_differ(all_series) else "items_per_s"
    panels = {
        "workers": "workers",
        rate: throughput_unit(all_series),
        "mean_ms": "mean latency, ms",
        "cpu_pct": "GPU and CPU busy, %" if session.history.cards else "CPU busy, %",
    }
    inks = {each.number: each.ink for each in own}
    pitch = _PANEL_PT + _TITLE_PT
    drawing = svg.new_figure(width_pt, len(panels) * pitch + _BOTTOM_PT - 10)
    for at, (name, heading) in enumerate(panels.items()):
        below = (len(panels) - 1 - at) * pitch + _BOTTOM_PT
        axes = svg.add_axes(drawing, top=at * pitch + _TITLE_PT - 10, bottom=below, right=20)
        axes.set_title(heading, loc="left", fontsize=12, color=colour("muted"), y=1, pad=7)
        axes.set_xlim(0, moments[-1].end_s)
        axes.set_xticks([])
        if name == "cpu_pct":
            svg.value_axis(axes, 104, 3)
            _steps(axes, moments, "gpu_pct", "gpu", filled=True)
            _steps(axes, moments, "cpu_pct", "muted", filled=not session.history.cards)
            _clock_axis(axes, moments[-1].end_s / (width_pt / 100))
            continue
        highest = max((v for each in moments if (v := each.value(name)) > 0), default=1.0)
        svg.value_axis(axes, 1.08 * highest, 3)
        if name == "workers":
            axes.yaxis.set_major_locator(MaxNLocator(3, integer=True, steps=[1, 2, 4, 5, 10]))
        for number in {moment.series for moment in moments}:
            runs = (list(run) for n, run in groupby(moments, lambda m: m.series) if n == number)
            _steps(axes, _with_gaps(runs), name, inks.get(number, "muted"), filled=True)
    return svg.inline(drawing, title)


def _with_gaps(runs: Iterable[list[Moment]]) -> list[Moment]:
    """A moment with no readings after each run, or a line would cross the other series' time."""
    return [each for run in runs for each in (*run, Moment(0, run[-1].end_s, run[-1].end_s))]


def _steps(axes: Axes, moments: Sequence[Moment], name: str, ink: str, *, filled: bool) -> None:
    times = [time for moment in moments for time in (moment.start_s, moment.end_s)]
    values = [moment.value(name) for moment in moments for _ in range(2)]
    axes.plot(times, values, color=colour(ink), linewidth=1.3)
    if filled:
        axes.fill_between(times, values, color=colour(ink), alpha=0.14, linewidth=0)


def _clock_axis(axes: Axes, least_gap_s: float) -> None:
    hours_s = 3600 * math.ceil(least_gap_s / 3600)
    gap_s = next((each for each in _ROUND_SECONDS if each >= least_gap_s), hours_s)
    axes.xaxis.set_major_locator(MultipleLocator(gap_s))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: clock(max(0, seconds))))
