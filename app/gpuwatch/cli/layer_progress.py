"""Runs a layer profile from the command line: progress on stderr, signals, and the table."""

from __future__ import annotations

import asyncio
import contextlib
import signal
import sys
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from gpuwatch.cli.printing import as_rich_text, lacks_unicode, output_width, print_lines
from gpuwatch.engine.layers import profile_layers
from gpuwatch.engine.reaping import Reaper
from gpuwatch.engine.request import Recipe
from gpuwatch.figures import clock
from gpuwatch.records.layers import Grid, LayerProfile
from gpuwatch.render.layer_table import layer_notes, layer_table, progress_line
from gpuwatch.render.lines import Line, Span, clean, crop

_REDRAW_S = 0.25
_BAR_WIDTH = 20


class LayerRun:
    def __init__(self, workload: str, *, ascii_only: bool) -> None:
        self.profile = LayerProfile(workload)
        self._ascii_only = ascii_only
        self._ascii_progress = ascii_only or lacks_unicode(sys.stderr)  # before Live replaces it
        self._console = Console(stderr=True, soft_wrap=True)
        self._signal: int | None = None

    @property
    def status(self) -> int:
        if self._signal:
            return 128 + self._signal
        return 0 if self.profile.has_times and not self.profile.error else 1

    def measure(self, recipe: Recipe, grid: Grid) -> None:
        reaper = Reaper()
        try:
            asyncio.run(self._follow(recipe, reaper, grid))
        finally:
            reaper.close()
        with contextlib.suppress(OSError):  # the terminal may be gone
            if self._signal:
                self._say("Interrupted: what was measured so far is kept.", "text")
            elif self.profile.error:
                self._say(f"gpuwatch: {self.profile.error}", "bad")

    async def _follow(self, recipe: Recipe, reaper: Reaper, grid: Grid) -> None:
        loop = asyncio.get_running_loop()
        task, began = (
            loop.create_task(profile_layers(recipe, reaper, self._take, grid)),
            loop.time(),
        )

        def interrupt(number: int) -> None:
            self._signal = self._signal or number
            task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                loop.add_signal_handler(number, interrupt, number)
        live = Live(Text(), console=self._console, auto_refresh=False, transient=True)
        with contextlib.suppress(OSError), live:
            while self._console.is_terminal and not task.done():
                elapsed = Span(f"{clock(loop.time() - began)}  ", "muted")
                line = (elapsed, *progress_line(self.profile, _BAR_WIDTH))
                live.update(self._text(crop(line, self._console.width - 1)), refresh=True)
                await asyncio.wait([task], timeout=_REDRAW_S)
        with contextlib.suppress(asyncio.CancelledError):
            await task

    def _take(self, profile: LayerProfile) -> None:
        before, self.profile = self.profile, profile
        news = (before.done, before.doing) != (profile.done, profile.doing)
        if news and profile.total and profile.doing and not self._console.is_terminal:
            with contextlib.suppress(OSError):
                self._say(
                    f"[{min(profile.done + 1, profile.total)}/{profile.total}] {profile.doing}",
                    "text",
                )

    def _text(self, line: Line) -> Text:
        return as_rich_text(line, self._ascii_progress)

    def _say(self, text: str, ink: str) -> None:
        self._console.print(self._text((Span(clean(text), ink),)))

    def print_table(self) -> None:
        profile, width = self.profile, output_width()
        if not profile.cells:
            for note in profile.notes if not (self._signal or profile.error) else ():
                self._say(note, "warn")
            return
        title = (Span(clean(profile.workload), "text bold"), Span(f"  {profile.setting}", "muted"))
        header, rows = layer_table(profile, width)
        self._print([title, (), header, *rows, (), *layer_notes(profile, width)])

    def print_path(self, csv: Path) -> None:
        self._print([(), (Span("CSV: ", "muted"), Span(clean(str(csv))))])

    def _print(self, lines: list[Line]) -> None:
        with contextlib.suppress(*[OSError] * bool(self._signal)):
            print_lines(lines, ascii_only=self._ascii_only)
