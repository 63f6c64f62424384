"""A sweep's progress on stderr: a bar on a terminal, or else a line for each visit."""

from __future__ import annotations

import sys

from rich.console import Console
from rich.live import Live
from rich.text import Text

from gpuwatch.cli.printing import as_rich_text, lacks_unicode
from gpuwatch.figures import clock, duration, with_unit
from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.activity import activity, progress_bar
from gpuwatch.render.lines import Line, Span, clean, crop
from gpuwatch.session import Session

_REDRAW_S = 0.25
_BAR_WIDTH = 20
_SHOWN_LEVELS = {"warning": "warn", "error": "bad"}


def follow(session: Session, *, ascii_only: bool) -> None:
    """Show progress, warnings and the workers' errors until the session stops."""
    console = Console(stderr=True, soft_wrap=True)
    ascii_only = ascii_only or lacks_unicode(sys.stderr)
    problems_shown, last_visit, why_cpu = 0, None, None

    def say(text: str, ink: str) -> None:
        console.print(as_rich_text((Span(clean(text), ink),), ascii_only))

    with Live(Text(), console=console, auto_refresh=False, transient=True) as live:
        while True:
            stopped = session.stopped.wait(_REDRAW_S)
            snapshot = session.snapshot()
            for problem in snapshot.problems_since(problems_shown):
                # A refused request is about to be said once, as the command's error.
                for line in problem.text.split("\n") if not session.refused else ():
                    say(f"{problem.source}: {line}", _SHOWN_LEVELS[problem.level])
            problems_shown = snapshot.problems_total
            if snapshot.why_cpu and not why_cpu:
                say(f"Running on the CPU: {(why_cpu := snapshot.why_cpu)}.", "muted")
            if stopped:
                return
            if console.is_terminal:
                status = crop(_status(snapshot), console.width - 1)
                live.update(as_rich_text(status, ascii_only), refresh=True)
            elif (sweep := snapshot.sweep) and sweep.total and sweep.done != last_visit:
                last_visit = sweep.done
                say(f"[{sweep.done + 1}/{sweep.total}] {sweep.doing}", "text")


def _status(snapshot: Snapshot) -> Line:
    if snapshot.sweep is None:
        return ()
    now, figures = snapshot.now, ""
    if now and now.p50_ms is not None:
        figures = f"  {with_unit(now.steps_per_s, 'steps/s')}  p50 {duration(now.p50_ms)}"
    return (
        *progress_bar(snapshot.sweep, _BAR_WIDTH),
        Span(f"  {clock(snapshot.elapsed_s)}  ", "muted"),
        Span(snapshot.sweep.doing, "text bold"),
        Span(f": {activity(snapshot)}{figures}"),
    )
