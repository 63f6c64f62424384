"""The colours behind each ink. Red means failure and nothing else."""

from __future__ import annotations

from dataclasses import dataclass, field

from rich.style import Style

SERIES_INKS = 6


def series_ink(number: int) -> str:
    return f"series{(number - 1) % SERIES_INKS}"


@dataclass(frozen=True)
class Palette:
    colours: dict[str, str]
    background: str | None = None
    _styles: dict[str, Style] = field(default_factory=dict)

    def style(self, ink: str) -> Style:
        if ink not in self._styles:
            name, _, effects = ink.partition(" ")
            style = Style.parse(f"{self.colours[name]} {effects}")
            self._styles[ink] = style + Style(bgcolor=self.background)
        return self._styles[ink]


def _palette(inks: str, series: str, background: str | None = None) -> Palette:
    names = ("text", "muted", "frame", "accent", "good", "warn", "bad", "gpu", "gil")
    colours = dict(zip(names, inks.split(), strict=True))
    return Palette(colours | {f"series{n}": c for n, c in enumerate(series.split())}, background)


DARK = _palette(
    "#d8dee9 #8590a2 #3d4657 #7dcfff #8fd67a #f0c168 #ff6b7a #76d6b0 #c9a0ff",
    "#5fb8ff #ffab5e #8fd67a #c9a0ff #5fe0d6 #f0e070",
    "#11141b",
)
LIGHT = _palette(
    "#20242c #606a7b #b9c0cc #0a66b8 #25782f #946200 #c81e36 #0d7d5c #7a3fc4",
    "#0a66b8 #c25a00 #25782f #7a3fc4 #007f86 #807200",
    "#fafbfd",
)
# For printed output, where the background is the user's own.
TERMINAL = _palette(
    "default dim dim cyan green yellow red green magenta",
    "blue yellow green magenta cyan bright_blue",
)
