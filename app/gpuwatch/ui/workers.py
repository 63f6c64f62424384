"""A row for each worker."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable

from textual import events

from gpuwatch.figures import figure, percent
from gpuwatch.records.snapshot import HISTORY_S, Snapshot, WorkerView
from gpuwatch.render.activity import tracing
from gpuwatch.render.columns import GAP, Column, known, lay_out
from gpuwatch.render.fitting import shortened
from gpuwatch.render.lines import Line, Span, clean, crop, join, pad
from gpuwatch.render.meters import sparkline, split_bar
from gpuwatch.render.palette import series_ink
from gpuwatch.ui.crew_notes import crew_notes
from gpuwatch.ui.panel import Contents, ScrollingPanel, centred, more_note

_STATE_INKS = {
    "running": "good",
    "failed": "bad bold",
    "stalled": "warn bold",
    "warming": "warn",
    "compiling": "warn",
}
_ONE_LABEL_WIDTH, _TWO_LABELS_WIDTH = len("running 100%"), len("other 40% core 40%")
_SPARK_HEADROOM = 1.3
_SPARK_WIDTHS = (60, 30, 20, 15, 12, 10)  # each cell is then a whole number of seconds
_LEAST_BAR_WIDTH, _GOOD_BAR_WIDTH, _MOST_BAR_WIDTH = 4, 6, 20
_RATES_WIDTH = len("steps/s  p50 ms  p99 ms")
_CPU_WIDTH = len("  100%")
_CAUSE_ROWS = 4
_LONGEST_NODE = 20
_FRAME_AND_HEADER = 2
_LEAST_TABLE_ROWS = 3


class WorkersPanel(ScrollingPanel):
    """Scrolling moves the selection, and the rows follow it."""

    selected: int | None = None  # a worker's number

    def __init__(self) -> None:
        super().__init__()
        self._order: list[int] = []
        self._worker_in_row: list[int] = []

    def scroll_rows(self, rows: int) -> None:
        if order := self._order:
            at = order.index(self.selected) if self.selected in order else 0
            self.selected = order[max(0, min(at + rows, len(order) - 1))]
            self.redraw()

    def on_click(self, event: events.Click) -> None:
        if 0 <= (row := event.y - _FRAME_AND_HEADER) < len(self._worker_in_row):
            self.selected = self._worker_in_row[row]
            self.redraw()

    def contents(self, snapshot: Snapshot, width: int, height: int) -> Contents:
        title = "Ranks" if snapshot.asked.mode == "rank" else "Workers"
        # Those in trouble come first, so that they show among many.
        workers = sorted(snapshot.workers, key=_calm)
        self._order = [worker.worker for worker in workers]
        if not workers:
            text = "Starting…" if snapshot.asked.workers else "Press + to add a worker."
            text = "No worker was running at this moment." if snapshot.replayed else text
            return Contents(title, centred(text, width, height))
        notes = crew_notes(snapshot, width)[: max(0, height - _LEAST_TABLE_ROWS)]
        room = max(1, height - 1 - len(notes))
        at = self._order.index(self.selected) if self.selected in self._order else 0
        # Only those in view are laid out. A cause takes several rows, so any may come to the top.
        fewest_in_view = 1 if workers[0].cause else room
        first = min(self.first_row, at, max(0, len(workers) - fewest_in_view))
        first = self.first_row = max(first, at - fewest_in_view + 1)
        in_view = workers[first : first + room]
        header, blocks = _table(in_view, workers[at], snapshot, width)
        rows = [row for block in blocks for row in block][:room]
        self._worker_in_row = [w.worker for w, b in zip(in_view, blocks, strict=True) for _ in b]
        shown = sum(end <= room for end in itertools.accumulate(map(len, blocks)))
        footer = more_note(first, len(workers) - first - max(1, shown))
        states = Counter(worker.state for worker in workers)
        counts = ((Span(f"{n} {state}", _ink(state)),) for state, n in states.items())
        body = [header, *rows, *[()] * (room - len(rows)), *notes]
        return Contents(title, body, join(Span("  "), counts), footer)


def _calm(worker: WorkerView) -> int:
    return 0 if worker.state in ("failed", "stalled") else 1


def _table(
    workers: list[WorkerView], selected: WorkerView, snapshot: Snapshot, width: int
) -> tuple[Line, list[list[Line]]]:
    """The header, and each worker's rows."""
    columns = _columns(workers, selected, width, series_ink(snapshot.asked.series))
    header, figures = lay_out(columns, width)
    indent = columns[0].width + columns[1].width + 2 * GAP
    blocks: list[list[Line]] = []
    for at, (worker, row) in enumerate(zip(workers, figures, strict=True)):
        if not (remark := _remark(worker)):
            blocks.append([row])
            continue
        repeats = at > 0 and worker.cause == workers[at - 1].cause
        parts = shortened(remark, width - indent, 1 if repeats else _CAUSE_ROWS)
        number = pad(columns[0].cells[at], columns[0].width, right_aligned=True)
        lead = pad((*number, Span(" " * GAP), *columns[1].cells[at]), indent)
        blocks.append([(*lead, *parts[0]), *((Span(" " * indent), *part) for part in parts[1:])])
    return header, blocks


def _ink(state: str) -> str:
    return _STATE_INKS.get(state, "muted")


def _number(worker: WorkerView, selected: bool) -> Line:
    number = worker.worker if worker.rank is None else worker.rank
    return (Span(str(number), "accent bold reverse" if selected else "muted"),)


def _state(worker: WorkerView) -> Line:
    if worker.straggler and worker.state == "running":
        return (Span("straggler", "warn bold"),)
    return (Span(worker.state, _ink(worker.state)),)


def _remark(worker: WorkerView) -> Line:
    """What stands in place of the figures."""
    if worker.state == "failed":
        return (Span(clean(worker.cause or ""), "bad"),)
    if worker.state == "stalled":
        return (Span(f"in one step for {worker.age_s:.0f} s", "warn"),)
    if worker.state == "starting":
        return (Span(clean(worker.note or f"loading for {worker.age_s:.0f} s"), "muted"),)
    if worker.state == "compiling":
        return (Span(f"for {worker.age_s:.0f} s", "muted"),)
    if worker.note:
        return (Span(tracing(worker) or clean(worker.note), "muted"),)
    return ()


def _columns(workers: list[WorkerView], selected: WorkerView, width: int, ink: str) -> list[Column]:
    def figures(title: str, text: Callable[[WorkerView], str], expendability: int) -> Column:
        cells = [known(text(worker)) for worker in workers]
        return Column(title, cells, expendability, least_width=4)

    # A rank's longer state takes a cell from its number, so that the rest has as much room.
    number_width, state_width = (
        (2, len("starting")) if selected.rank is None else (1, len("straggler"))
    )
    numbers = [_number(each, each is selected) for each in workers]
    number = Column("#", numbers, least_width=number_width)
    state = Column("state", [*map(_state, workers)], 0, False, state_width)
    leading = [number, state]
    if any(worker.node for worker in workers):
        nodes = [crop((Span(clean(each.node or "")),), _LONGEST_NODE) for each in workers]
        leading.append(Column("node", nodes, 1, False))
    room = width - sum(column.width + GAP for column in leading) - _RATES_WIDTH - GAP
    # The frame says that they are running, so a second wait is worth more than saying it again.
    if room < _TWO_LABELS_WIDTH and all(map(_just_runs, workers)):
        del leading[1]
        room += state_width + GAP
    named = 2 if room >= _TWO_LABELS_WIDTH else 1
    label_width = _TWO_LABELS_WIDTH if named > 1 else _ONE_LABEL_WIDTH
    spark_width, bar_width = _graph_widths(room - label_width)
    highest_ms = max((each or 0.0 for worker in workers for each in worker.history_ms), default=0)
    top_ms = _SPARK_HEADROOM * highest_ms
    minutes = [(*[None] * HISTORY_S, *worker.history_ms)[-HISTORY_S:] for worker in workers]
    return [
        *leading,
        figures("steps/s", lambda w: figure(w.steps_per_s), 0),
        figures("p50 ms", lambda w: figure(w.p50_ms), 0),
        figures("p99 ms", lambda w: figure(w.p99_ms), 1),
        figures("CPU", lambda w: percent(w.cpu_pct), 4),
        Column("p50, 1 min", [sparkline(m, spark_width, top_ms, ink) for m in minutes], 3, False),
        Column(
            "where time goes" if named > 1 else "time goes",
            [split_bar(worker.split, bar_width, named) for worker in workers],
            2,
            False,
            bar_width + bool(bar_width) + label_width,
        ),
    ]


def _just_runs(worker: WorkerView) -> bool:
    return worker.state == "running" and not (worker.straggler or worker.note)


def _graph_widths(room: int) -> tuple[int, int]:
    """Of the sparkline and the bar. Room goes to the sparkline, the bar and CPU, in that order."""
    shortest = _SPARK_WIDTHS[-1]
    bar_room = room - 1 - (shortest + GAP if room >= shortest + GAP else 0)
    if (spare := bar_room - _GOOD_BAR_WIDTH - _CPU_WIDTH) <= 0:
        return shortest, min(bar_room, _GOOD_BAR_WIDTH) if bar_room >= _LEAST_BAR_WIDTH else 0
    spark = next(each for each in _SPARK_WIDTHS if each - shortest <= spare)
    return spark, min(_GOOD_BAR_WIDTH + spare - (spark - shortest), _MOST_BAR_WIDTH)
