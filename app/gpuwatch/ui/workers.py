"""A row for each worker."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from gpuwatch.figures import UNKNOWN, figure, percent
from gpuwatch.records.snapshot import HISTORY_S, Snapshot, WorkerView
from gpuwatch.render.columns import GAP, Column, lay_out
from gpuwatch.render.lines import Line, Span, clean, join, pad, wrap
from gpuwatch.render.palette import series_ink
from gpuwatch.ui.meters import sparkline, split_bar
from gpuwatch.ui.panel import Contents, ScrollingPanel, centred

_STATE_INKS = {"running": "good", "failed": "bad bold", "stalled": "warn bold", "warming": "warn"}
_STATE_WIDTH = 8
_SPLIT_LABEL_WIDTH = len("running 100%")
_FIGURES_WIDTH = 45
_CAUSE_ROWS = 4


class WorkersPanel(ScrollingPanel):
    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        if not snapshot.workers:
            text = "Starting…" if snapshot.asked.workers else "Press + to add a worker."
            return Contents("Workers", centred(text, width, height))
        # Those in trouble come first, so that they show among many.
        workers = sorted(snapshot.workers, key=lambda w: w.state not in ("failed", "stalled"))
        columns = _columns(workers, width, series_ink(snapshot.asked.series))
        header, figures = lay_out(columns, width)
        indent = columns[0].width + _STATE_WIDTH + 2 * GAP
        rows: list[Line] = []
        for at, (worker, row) in enumerate(zip(workers, figures, strict=True)):
            if not (remark := _remark(worker)):
                rows.append(row)
                continue
            parts = wrap(remark, width - indent)
            repeats = at > 0 and worker.cause == workers[at - 1].cause
            kept = 1 if repeats else _CAUSE_ROWS
            if len(parts) > kept:
                parts[kept - 1 :] = [(*parts[kept - 1], Span(" "), *parts[kept])]
            number = pad(columns[0].cells[at], columns[0].width, right_aligned=True)
            lead = pad((*number, Span(" " * GAP), *columns[1].cells[at]), indent)
            rows += [(*lead, *parts[0]), *((Span(" " * indent), *part) for part in parts[1:])]
        shown, footer = self.visible_part(rows, height - 1)
        states = Counter(worker.state for worker in workers)
        counts = ((Span(f"{n} {state}", _ink(state)),) for state, n in states.items())
        return Contents("Workers", [header, *shown], join(Span("  "), counts), footer)


def _ink(state: str) -> str:
    return _STATE_INKS.get(state, "muted")


def _remark(worker: WorkerView) -> Line:
    """What stands in place of the figures."""
    if worker.state == "failed":
        return (Span(clean(worker.cause or ""), "bad"),)
    if worker.state == "stalled":
        return (Span(f"in one step for {worker.age_s:.0f} s", "warn"),)
    if worker.state == "starting":
        return (Span(f"loading for {worker.age_s:.0f} s", "muted"),)
    return ()


def _columns(workers: list[WorkerView], width: int, ink: str) -> list[Column]:
    def figures(title: str, text: Callable[[WorkerView], str], expendability: int) -> Column:
        cells = [(Span(t, "muted" if t == UNKNOWN else "text"),) for t in map(text, workers)]
        return Column(title, cells, expendability, least_width=4)

    spare = width - _FIGURES_WIDTH - _SPLIT_LABEL_WIDTH - 2 * GAP
    bar_width = min(20, max(6, spare // 3)) if spare > 0 else 0
    spark_width = next((each for each in (60, 30, 20, 15, 12) if each <= spare - bar_width), 12)
    top_ms = max((each or 0.0 for worker in workers for each in worker.history_ms), default=0.0)
    minutes = [(*[None] * HISTORY_S, *worker.history_ms)[-HISTORY_S:] for worker in workers]
    return [
        Column("#", [(Span(str(w.worker), "muted"),) for w in workers], least_width=2),
        Column("state", [(Span(w.state, _ink(w.state)),) for w in workers], 0, False, _STATE_WIDTH),
        figures("steps/s", lambda w: figure(w.steps_per_s), 0),
        figures("p50 ms", lambda w: figure(w.p50_ms), 0),
        figures("p99 ms", lambda w: figure(w.p99_ms), 1),
        figures("CPU", lambda w: percent(w.cpu_pct), 4),
        Column("p50, 1 min", [sparkline(m, spark_width, top_ms, ink) for m in minutes], 3, False),
        Column(
            "where time goes" if bar_width else "time goes",
            [split_bar(worker.split, bar_width) for worker in workers],
            2,
            False,
            bar_width + bool(bar_width) + _SPLIT_LABEL_WIDTH,
        ),
    ]
