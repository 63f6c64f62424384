"""The lines above and below the tabs' contents."""

from __future__ import annotations

import itertools

from textual import events

from gpuwatch.analysis.answer import throughput
from gpuwatch.figures import clock, counted, duration, with_unit
from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.activity import activity, how_to_go_on, is_timing_layers, progress_bar, tracing
from gpuwatch.render.bars import (
    LIVE_KEYS,
    Part,
    key_line,
    left_and_right,
    tab_labels,
    tab_line,
    top_line,
    without_least_needed,
)
from gpuwatch.render.fitting import shortened
from gpuwatch.render.lines import Line, Span, clean, width_of
from gpuwatch.render.names import short_workload
from gpuwatch.render.sentences import answer, comparison
from gpuwatch.ui.panel import Lines


class TopBar(Lines):
    recording = True

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        asked, series, now = snapshot.asked, snapshot.current, snapshot.now
        model = (series.params or {}).get("model") if series else None
        settings = [
            (0, short_workload(asked.workload), "text bold"),
            (4, short_workload(str(model or "")), "text bold"),
            (1, asked.mode, "text"),
        ]
        if series:
            python = f"Python {series.python}, GIL {'on' if series.gil else 'off'}"
            settings += [
                (2, series.device or "", "text"),
                (3, "" if series.load == "loop" else series.load or "", "text"),
                (7, python if series.python else "", "muted"),
            ]
        rate = now.steps_per_s if now else None
        own_unit = series and series.unit not in (None, "steps") and now and now.items_per_s
        items = (
            with_unit(now.items_per_s, f"{series.unit}/s") if own_unit and now and series else ""
        )
        figures = [
            (0, "paused" if asked.paused else "", "warn bold"),
            (0, counted(asked.workers, "worker") if asked.series else "", "accent bold"),
            (1, "" if rate is None else with_unit(rate, "steps/s"), "text bold"),
            (8, items, "text"),
            (5, f"p99 {duration(now.p99_ms)}" if now and now.p99_ms else "", "text"),
            *self.status(snapshot),
        ]
        return [top_line(settings, figures, width)]

    def status(self, snapshot: Snapshot) -> list[Part]:
        """The last parts of the line: how soon each goes, its text and its ink."""
        return [
            (0, "" if self.recording else "not recording", "bad bold"),
            (6, f"{'● ' * self.recording}{clock(snapshot.elapsed_s)}", "muted"),
        ]


class TabBar(Lines):
    active = 0

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        left = tab_line(self.active, width)
        parts = without_least_needed(_under_way(snapshot, width), 1, width - width_of(left))
        right = (*itertools.chain(*parts), Span(" "))
        return [left_and_right(left, right, width) if any(parts) else left]

    async def on_click(self, event: events.Click) -> None:
        right_edge = 1
        for at, label in enumerate(tab_labels(self.active, self.size.width)):
            right_edge += len(label)
            if event.x < right_edge:
                await self.screen.run_action(f"show_tab({at})")
                return


def _under_way(snapshot: Snapshot, width: int) -> list[tuple[int, Line]]:
    """A sweep or a trace, in parts that can be dropped."""
    if sweep := snapshot.sweep:
        text = Span(f"  sweep: {sweep.doing}, {activity(snapshot)} ")
        return [(2, (text,)), (1, progress_bar(sweep, min(24, width // 8)))]
    trace = next(filter(None, map(tracing, snapshot.workers)), None)
    return [(1, (Span(trace, "accent"),))] if trace else []


class AnswerBar(Lines):
    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        rows = shortened(self.what_to_say(snapshot), width - 2, height)
        if verdict := comparison(snapshot.series):
            rows += shortened(verdict, width - 2, height - len(rows))
        return [(Span(" "), *row) for row in rows]

    def what_to_say(self, snapshot: Snapshot) -> Line:
        states = [worker.state for worker in snapshot.workers]
        if failed := states.count("failed"):
            remedy = " Press - to remove, r to try again, or 5 for the log."
            return (Span(f"{counted(failed, 'worker')} failed.", "bad bold"), Span(remedy))
        if snapshot.asked.paused:
            return (Span("Paused.", "warn bold"), Span(f" {how_to_go_on(snapshot)}"))
        series = snapshot.current
        measured = [point for point in series.points if throughput(point)] if series else []
        if series and len(measured) > 1:
            return answer(series, snapshot.max_p99_ms)
        if stalled := states.count("stalled"):
            return (
                Span(f"{counted(stalled, 'worker')} stalled.", "warn bold"),
                Span(" Press - to remove."),
            )
        if snapshot.sweep:
            return (Span("Sweeping. The answer shows here from the second point on.", "muted"),)
        if states and "running" not in states:
            return (Span("Measuring begins once the workers are warm.", "muted"),)
        if note := next((each.note for each in snapshot.workers if each.state == "starting"), None):
            return (Span(f"A worker waits: {clean(note)}", "muted"),)
        return (Span("Press + to add a worker and see how it scales, or s to sweep.", "muted"),)


class KeyBar(Lines):
    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        keys = [(key, _word(key, word, snapshot), rank) for key, word, rank in LIVE_KEYS]
        return [key_line(keys, width)]


def _word(key: str, word: str, snapshot: Snapshot) -> str:
    timing_layers = is_timing_layers(snapshot)
    if (key == "s" and snapshot.sweep) or (key == "l" and timing_layers):
        return "stop"
    return "go on" if key == "space" and snapshot.asked.paused and not timing_layers else word
