"""A row for each worker."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable

from gpuwatch.figures import UNKNOWN, figure, percent
from gpuwatch.records.snapshot import HISTORY_S, Snapshot, WorkerView
from gpuwatch.render.columns import GAP, Column, lay_out
from gpuwatch.render.lines import Line, Span, clean, join, pad, wrap
from gpuwatch.render.meters import sparkline, split_bar
from gpuwatch.render.palette import series_ink
from gpuwatch.ui.panel import Contents, ScrollingPanel, centred, more_note

_STATE_INKS = {"running": "good", "failed": "bad bold", "stalled": "warn bold", "warming": "warn"}
_STATE_WIDTH = 8
_ONE_LABEL_WIDTH, _TWO_LABELS_WIDTH = len("running 100%"), len("other 40% core 40%")
_SPARK_HEADROOM = 1.3
_FIGURES_WIDTH = 45
_CAUSE_ROWS = 4


class WorkersPanel(ScrollingPanel):
    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        if not snapshot.workers:
            text = "Starting…" if snapshot.asked.workers else "Press + to add a worker."
            return Contents("Workers", centred(text, width, height))
        # Those in trouble come first, so that they show among many.
        workers = sorted(snapshot.workers, key=lambda w: w.state not in ("failed", "stalled"))
        # Only those in view are laid out. A cause takes several rows, so any may come to the top.
        last_top = len(workers) - (1 if workers[0].cause else height - 1)
        first = self.first_row = max(0, min(self.first_row, last_top))
        header, blocks = _table(workers[first : first + max(1, height - 1)], snapshot, width)
        rows = [row for block in blocks for row in block]
        shown = sum(end < height for end in itertools.accumulate(map(len, blocks)))
        footer = more_note(first, len(workers) - first - max(1, shown))
        states = Counter(worker.state for worker in workers)
        counts = ((Span(f"{n} {state}", _ink(state)),) for state, n in states.items())
        return Contents("Workers", [header, *rows], join(Span("  "), counts), footer)


def _table(
    workers: list[WorkerView], snapshot: Snapshot, width: int
) -> tuple[Line, list[list[Line]]]:
    """The header, and each worker's rows."""
    columns = _columns(workers, width, series_ink(snapshot.asked.series))
    header, figures = lay_out(columns, width)
    indent = columns[0].width + _STATE_WIDTH + 2 * GAP
    blocks: list[list[Line]] = []
    for at, (worker, row) in enumerate(zip(workers, figures, strict=True)):
        if not (remark := _remark(worker)):
            blocks.append([row])
            continue
        parts = wrap(remark, width - indent)
        repeats = at > 0 and worker.cause == workers[at - 1].cause
        kept = 1 if repeats else _CAUSE_ROWS
        if len(parts) > kept:  # too long a row, which the frame cuts with an ellipsis
            parts[kept - 1 :] = [(*parts[kept - 1], Span(" "), *parts[kept])]
        number = pad(columns[0].cells[at], columns[0].width, right_aligned=True)
        lead = pad((*number, Span(" " * GAP), *columns[1].cells[at]), indent)
        blocks.append([(*lead, *parts[0]), *((Span(" " * indent), *part) for part in parts[1:])])
    return header, blocks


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

    spare = width - _FIGURES_WIDTH - _ONE_LABEL_WIDTH - 2 * GAP
    named, label_width = (2, _TWO_LABELS_WIDTH) if spare > 0 else (1, _ONE_LABEL_WIDTH)
    bar_width = min(20, max(6, spare // 3)) if spare > 0 else 0
    spark_room = spare - bar_width - (label_width - _ONE_LABEL_WIDTH)
    spark_width = next((each for each in (60, 30, 20, 15, 12) if each <= spark_room), 10)
    highest_ms = max((each or 0.0 for worker in workers for each in worker.history_ms), default=0)
    top_ms = _SPARK_HEADROOM * highest_ms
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
            [split_bar(worker.split, bar_width, named) for worker in workers],
            2,
            False,
            bar_width + bool(bar_width) + label_width,
        ),
    ]
