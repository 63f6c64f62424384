"""The dashboard's themes, and the filter behind `--ascii`."""

from __future__ import annotations

from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter
from textual.theme import Theme

from gpuwatch.render.lines import to_ascii
from gpuwatch.render.palette import DARK, LIGHT, Palette


def _theme(name: str, palette: Palette, *, dark: bool) -> Theme:
    colours = palette.colours
    return Theme(
        name=name,
        dark=dark,
        primary=colours["accent"],
        accent=colours["accent"],
        foreground=colours["text"],
        background=palette.background,
        surface=palette.background,
        panel=colours["frame"],
        success=colours["good"],
        warning=colours["warn"],
        error=colours["bad"],
    )


DARK_THEME = _theme("gpuwatch-dark", DARK, dark=True)
LIGHT_THEME = _theme("gpuwatch-light", LIGHT, dark=False)


def palette_for(theme: Theme) -> Palette:
    return DARK if theme.dark else LIGHT


class AsciiFilter(LineFilter):
    """On the way out, so that it also holds for Textual's own borders and scroll bars."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(to_ascii(text), style, control) for text, style, control in segments]
