"""The lines above and below the tabs' contents."""

from __future__ import annotations

from collections.abc import Sequence

from textual import events

from gpuwatch.analysis.answer import throughput
from gpuwatch.figures import clock, counted, duration, with_unit
from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.activity import activity, progress_bar
from gpuwatch.render.lines import Line, Span, clean, join, pad, width_of, wrap
from gpuwatch.render.names import short_workload
from gpuwatch.render.sentences import answer, comparison
from gpuwatch.ui.panel import Lines

TABS = ("Live", "Scaling", "Devices", "Layers", "Log")
# Each key with its word, and how soon it goes when room is short.
_KEYS = (
    ("+", "add", 0), ("-", "remove", 0), ("] [", "double, halve", 6), ("w", "count", 5),
    ("m", "mode", 1), ("s", "sweep", 1), ("o", "workload", 2), ("space", "pause", 4),
    ("b", "background", 9), ("t", "trace", 8), ("l", "layers", 10), ("e", "export", 3),
    ("c", "copy", 7), ("?", "help", 0), ("q", "quit", 0),
)  # fmt: skip


def _left_and_right(left: Line, right: Line, width: int) -> Line:
    return (*pad(left, max(0, width - width_of(right))), *right)


def _without_least_needed(parts: Sequence[tuple[int, Line]], gap: int, width: int) -> list[Line]:
    """Parts that are dropped become empty. One of expendability 0 always stays."""
    kept = list(parts)
    while sum(width_of(line) + gap for _, line in kept if line) > width:
        expendability, at = max((each, at) for at, (each, _) in enumerate(kept))
        if not expendability:
            break
        kept[at] = (0, ())
    return [line for _, line in kept]


class TopBar(Lines):
    recording = True

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        asked, series, now = snapshot.asked, snapshot.current, snapshot.now
        settings = [(0, short_workload(asked.workload), "text bold"), (0, asked.mode, "text")]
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
        texts = [(4, "gpuwatch", "accent bold"), *settings, *figures]
        parts = [(rank, (Span(clean(text), ink),) if text else ()) for rank, text, ink in texts]
        name, *kept = _without_least_needed(parts, 3, width)
        left = join(Span("  "), [name, join(Span(" · ", "muted"), kept[: len(settings)])])
        right = join(Span("   "), kept[len(settings) :])
        return [_left_and_right((Span(" "), *left), (Span(" "), *right, Span(" ")), width)]

    def status(self, snapshot: Snapshot) -> list[tuple[int, str, str]]:
        """The last parts of the line: how soon each goes, its text and its ink."""
        return [
            (0, "" if self.recording else "not recording", "bad bold"),
            (6, f"{'● ' * self.recording}{clock(snapshot.elapsed_s)}", "muted"),
        ]


class TabBar(Lines):
    active = 0

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        tabs = [
            Span(label, "accent bold reverse" if at == self.active else "muted")
            for at, label in enumerate(_tab_labels())
        ]
        left = (Span(" "), *tabs)
        if sweep := snapshot.sweep:
            text = Span(f"  sweep: {sweep.doing}, {activity(snapshot)} ", "text")
            bar = progress_bar(sweep, min(24, width // 8))
            parts = _without_least_needed([(1, (text,)), (0, bar)], 1, width - width_of(left))
            return [_left_and_right(left, (*parts[0], *parts[1], Span(" ")), width)]
        return [left]

    async def on_click(self, event: events.Click) -> None:
        right_edge = 1
        for at, label in enumerate(_tab_labels()):
            right_edge += len(label)
            if event.x < right_edge:
                await self.screen.run_action(f"show_tab({at})")
                return


def _tab_labels() -> list[str]:
    return [f" {number} {name} " for number, name in enumerate(TABS, 1)]


class AnswerBar(Lines):
    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        rows = wrap(self.what_to_say(snapshot), width - 2)
        if verdict := comparison(snapshot.series):
            fits_below = len(rows) < height
            rows += wrap(verdict, width - 2) if fits_below else []
        if len(rows) > height > 0:
            rows[height - 1 :] = [(*rows[height - 1], Span(" "), *rows[height])]
        return [(Span(" "), *row) for row in rows]

    def what_to_say(self, snapshot: Snapshot) -> Line:
        return _what_to_say(snapshot)


def _what_to_say(snapshot: Snapshot) -> Line:
    states = [worker.state for worker in snapshot.workers]
    if failed := states.count("failed"):
        remedy = " Press - to remove, r to try again, or 5 for the log."
        return (Span(f"{counted(failed, 'worker')} failed.", "bad bold"), Span(remedy))
    if snapshot.asked.paused:
        return (Span("Paused.", "warn bold"), Span(" Press space to go on."))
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
    return (Span("Press + to add a worker and see how it scales, or s to sweep.", "muted"),)


class KeyBar(Lines):
    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        keys = [(key, _word(key, word, snapshot), rank) for key, word, rank in _KEYS]
        return [key_line(keys, width)]


def key_line(keys: Sequence[tuple[str, str, int]], width: int) -> Line:
    parts = [
        (rank, (Span(key, "accent bold"), Span(f" {word}", "muted"))) for key, word, rank in keys
    ]
    return (Span(" "), *join(Span("  "), _without_least_needed(parts, 2, width)))


def _word(key: str, word: str, snapshot: Snapshot) -> str:
    if key == "s" and snapshot.sweep:
        return "stop"
    return "go on" if key == "space" and snapshot.asked.paused else word
