"""What shows while Textual and the engine load: the dashboard's bars, with no panels yet.

It must import neither, nor numpy. Keys wait in the terminal until Textual reads them.
"""

from __future__ import annotations

import contextlib
import os
import sys
import termios
from typing import Self

from rich.console import Console
from rich.segment import Segment, Segments

from gpuwatch.figures import counted
from gpuwatch.render.bars import LIVE_KEYS, key_line, tab_line, top_line
from gpuwatch.render.lines import Line, Span, pad, to_ascii
from gpuwatch.render.names import short_workload
from gpuwatch.render.palette import DARK, TERMINAL

ENTER_SCREEN = "\x1b[?1049h"
_HIDE_CURSOR, _HOME, _LEAVE_SCREEN = "\x1b[?25l", "\x1b[H", "\x1b[?1049l\x1b[?25h"


def first_lines(workload: str, mode: str, workers: int, width: int, height: int) -> list[Line]:
    settings = [(0, short_workload(workload), "text bold"), (0, mode, "text")]
    figures = [(0, counted(workers, "worker"), "accent bold"), (6, "● 00:00", "muted")]
    middle: list[Line] = [()] * (height - 3)
    if middle:
        middle[len(middle) // 2] = (Span("Starting…".center(width), "muted"),)
    lines = [
        top_line(settings, figures, width),
        tab_line(0, width),
        *middle,
        key_line(LIVE_KEYS, width),
    ]
    return [pad(line, width) for line in lines[:height]]


class FirstFrame:
    """Has the terminal from entry until `hand_over`, or else gives it back on exit."""

    def __init__(self, workload: str, mode: str, workers: int, *, ascii_only: bool) -> None:
        self._console = Console(stderr=True)
        self._lines = first_lines(workload, mode, workers, *self._console.size)
        self._convert = to_ascii if ascii_only else str
        self._settings = termios.tcgetattr(sys.stdin)
        self._handed_over = False

    def __enter__(self) -> Self:
        iflag, oflag, cflag, lflag, *speeds, characters = termios.tcgetattr(sys.stdin)
        characters[termios.VMIN] = 1
        characters[termios.VSUSP] = os.fpathconf(sys.stdin.fileno(), "PC_VDISABLE")
        iflag, lflag = iflag & ~termios.ICRNL, lflag & ~(termios.ECHO | termios.ICANON)
        termios.tcsetattr(
            sys.stdin, termios.TCSANOW, [iflag, oflag, cflag, lflag, *speeds, characters]
        )
        _write(ENTER_SCREEN + _HIDE_CURSOR + _HOME + "\r\n".join(map(self._styled, self._lines)))
        return self

    def hand_over(self) -> None:
        """Textual notes the settings that it finds, and puts those back when it leaves."""
        self._handed_over = True
        with contextlib.suppress(termios.error):  # the terminal may be gone
            termios.tcsetattr(sys.stdin, termios.TCSANOW, self._settings)

    def __exit__(self, *_: object) -> None:
        if not self._handed_over:
            with contextlib.suppress(OSError, termios.error):
                termios.tcflush(sys.stdin, termios.TCIFLUSH)  # those keys were not for the shell
                _write(_LEAVE_SCREEN)
            self.hand_over()

    def _styled(self, line: Line) -> str:
        # Only Textual knows whether a theme that was asked for is dark or light.
        palette = TERMINAL if os.environ.get("TEXTUAL_THEME") else DARK
        segments = [Segment(self._convert(text), palette.style(ink)) for text, ink in line]
        with self._console.capture() as captured:
            self._console.print(Segments(segments), crop=False)
        return captured.get()


def _write(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
