"""The themes, the filter behind `--ascii`, and an app that has both."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import ClassVar, TypeVar

from rich.segment import Segment
from textual.binding import Binding, BindingType
from textual.color import Color
from textual.filter import LineFilter
from textual.theme import Theme

from gpuwatch.render.lines import to_ascii
from gpuwatch.render.palette import DARK, LIGHT, Palette
from gpuwatch.ui.keyboard import read_keys_in_the_locale
from gpuwatch.ui.suspending import SuspendableApp

_Answer = TypeVar("_Answer")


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


def palette_for(theme_name: str) -> Palette:
    return LIGHT if theme_name == LIGHT_THEME.name else DARK


class AsciiFilter(LineFilter):
    """On the way out, so that it also holds for Textual's own borders and scroll bars."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(to_ascii(text), style, control) for text, style, control in segments]


class ThemedApp(SuspendableApp[_Answer]):
    TITLE = "gpuwatch"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", priority=True)]

    def __init__(self, *, ascii_only: bool = False) -> None:
        self._ascii_filters = [AsciiFilter()] if ascii_only else []
        super().__init__()
        read_keys_in_the_locale()
        self.animation_level = "none"
        self.register_theme(DARK_THEME)
        self.register_theme(LIGHT_THEME)
        asked_theme = self.get_theme(os.environ.get("TEXTUAL_THEME", "")) or DARK_THEME
        self.theme = (DARK_THEME if asked_theme.dark else LIGHT_THEME).name

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii_filters]

    def action_toggle_theme(self) -> None:
        self.theme = (LIGHT_THEME if self.current_theme.dark else DARK_THEME).name
